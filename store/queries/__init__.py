"""The questions that the rest of turnlog asks of a log. They take and give typed values."""
