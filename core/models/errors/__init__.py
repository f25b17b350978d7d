"""A provider's or network's fault, as a failure with a cause."""
