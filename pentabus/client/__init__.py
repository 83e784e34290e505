"""The client: how front ends reach Redis. It imports nothing of the Coordinator."""

from pentabus.client.async_client import AsyncClient

__all__ = ["AsyncClient"]
