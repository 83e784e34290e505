"""The client for OpenAI-compatible models; see `client.py`. It imports no worker, role or tool."""
