"""What `turnlog usage` prints."""
