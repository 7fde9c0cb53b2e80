"""Follows one record through the layers. What it finds goes to the terminal and nowhere else."""
