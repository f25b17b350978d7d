"""A user's typed functions as tools."""
