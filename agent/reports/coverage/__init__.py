"""Which of the 18 cells the existing tests fill, per model and for the project."""
