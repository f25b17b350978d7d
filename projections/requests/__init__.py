"""The requests that a state leads to: rendering them, and comparing two."""
