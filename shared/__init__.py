"""What the Coordinator and the workers have in common: formats, settings and the bus."""
