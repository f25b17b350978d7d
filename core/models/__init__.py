"""Calling a model: the transports, and what they share."""
