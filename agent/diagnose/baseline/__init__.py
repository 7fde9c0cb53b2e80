"""Row counts and column profiles: taking them, and telling usual from unusual."""
