"""What a run begins with: the system prompt, the user's words, images and history."""
