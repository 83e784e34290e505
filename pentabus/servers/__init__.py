"""Servers on standard input and output: JSON-RPC and MCP. They use the client, and no command."""
