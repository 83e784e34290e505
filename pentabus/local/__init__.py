"""Run a fleet's Redis and processes on this machine. It imports only `shared`."""
