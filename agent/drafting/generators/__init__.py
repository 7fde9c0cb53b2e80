"""Seeded amounts, dates and key groups. Fixtures, known answers and `seed` all build their rows from these."""
