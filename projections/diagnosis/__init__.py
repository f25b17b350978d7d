"""What went wrong in a session, why, and what was done about it."""
