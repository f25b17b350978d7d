"""OpenAI's Responses API, with nothing stored at the provider."""
