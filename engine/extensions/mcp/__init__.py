"""MCP servers. Only `sdk/` imports the `mcp` package, which takes most of a second to load."""
