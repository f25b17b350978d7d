"""What was spent: the rows that reports read, and how they add up."""
