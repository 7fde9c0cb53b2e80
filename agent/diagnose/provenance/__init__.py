"""Follows rows up the lineage, one select at a time, to the tables where data enters."""
