"""The long-running service: the worker, and what it shows of itself."""
