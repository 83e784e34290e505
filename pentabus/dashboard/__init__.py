"""The web dashboard and its JSON API. It may import the fleet, the client and the archive."""
