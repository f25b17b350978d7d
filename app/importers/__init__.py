"""Reading other programs' transcripts into the log."""
