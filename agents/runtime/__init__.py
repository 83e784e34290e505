"""The worker loop's bus client, heartbeat, caches and lines. It imports only `shared`."""
