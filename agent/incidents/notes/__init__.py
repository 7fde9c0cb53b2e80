"""A report as people read it: laid out once, then rendered as text or for Slack."""
