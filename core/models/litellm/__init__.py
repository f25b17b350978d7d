"""The transport that reaches every provider, through litellm."""
