"""The Coordinator: decides what runs next, and commits that to Redis. It imports only `shared`."""
