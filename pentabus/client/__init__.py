"""The client: how front ends reach Redis. It may import `shared`, `local` and the archive."""

from pentabus.client.async_client import AsyncClient

__all__ = ["AsyncClient"]
