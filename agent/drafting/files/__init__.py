"""The files of a drafted suite, and how they are brought into the user's project."""
