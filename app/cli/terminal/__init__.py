"""A run at the terminal: showing it as it goes, and listening to the keyboard."""
