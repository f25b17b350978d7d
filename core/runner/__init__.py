"""One run at work: the loop, and the actions that the policy asks of it."""
