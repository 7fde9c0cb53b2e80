"""Column lineage: where each column comes from, and where it goes."""
