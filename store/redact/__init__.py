"""Removing content, so that the log still verifies."""
