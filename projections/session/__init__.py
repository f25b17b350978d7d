"""A session's state, and the one fold that makes it from events."""
