"""Images from a caller, a prompt's text or a tool."""
