"""What happens next: deciding, and the runner that acts on it."""
