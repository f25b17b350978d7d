"""Where a provider's prompt cache was missed, and why."""
