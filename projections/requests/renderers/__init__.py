"""A module for each version. Stored digests cover its output, so a released one never changes."""
