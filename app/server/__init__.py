"""The viewer and the HTTP channel."""
