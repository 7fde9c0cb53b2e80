"""Finds the cause of a failure: suspects from history and SQL, then trials against the warehouse."""
