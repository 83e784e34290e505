"""Call any OpenAI-compatible model; start at `client.py`. It imports no worker, handler or tool."""
