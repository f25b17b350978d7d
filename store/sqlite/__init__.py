"""The log as a SQLite file."""
