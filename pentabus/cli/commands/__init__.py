"""The commands and their options; `cli/app.py` lists them. They use the client, never Redis."""
