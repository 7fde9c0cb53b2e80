"""What a green run keeps of each table, and how a later run is compared with it."""
