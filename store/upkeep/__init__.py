"""Pruning deltas, and making the projection tables again."""
