"""What `turnlog sessions`, `show` and `request` print."""
