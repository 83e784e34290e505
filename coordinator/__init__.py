"""The Coordinator: a pure scheduler, and the process that commits its effects to Redis."""
