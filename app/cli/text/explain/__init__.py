"""What `turnlog explain` prints."""
