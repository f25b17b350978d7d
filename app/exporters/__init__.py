"""Writing the log in other formats."""
