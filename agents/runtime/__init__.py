"""The worker loop's bus client, heartbeat and concurrency limit. It imports only `shared`."""
