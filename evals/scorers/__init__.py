"""Scores what triage said against what was planted: the diagnosis, and the note."""
