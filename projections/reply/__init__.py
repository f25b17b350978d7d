"""A streamed reply as a reader gets it: text, reasoning and chat-sized blocks."""
