"""JSON-RPC and MCP on standard input and output. It may import any front end but `cli`."""
