"""Known answers: rows that are generated to add up to figures declared beforehand."""
