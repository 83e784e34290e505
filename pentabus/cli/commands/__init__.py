"""The commands, each with its options. `app.py` lists them. They use the client, never Redis."""
