"""The client for language models; see `client.py`. It imports no worker, role or tool."""
