"""Finds the cause of a failure, starting from the rows that fail. `diagnoser.py` is the first file to read."""
