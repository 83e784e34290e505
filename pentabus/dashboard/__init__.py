"""The web dashboard and its JSON API. It reads through the client and the archive."""
