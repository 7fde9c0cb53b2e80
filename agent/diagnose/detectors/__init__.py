"""Each module looks for one family of causes, and yields suspects."""
