"""The way of a new event: masked, folded and chained, queued, and committed."""
