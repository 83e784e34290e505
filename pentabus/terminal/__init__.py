"""Show jobs and events in a terminal. It may import the client, but no command."""
