"""Tools: typed functions, the built-ins and MCP servers."""
