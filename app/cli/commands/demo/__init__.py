"""`turnlog demo`."""
