from tests.agents.memory.conftest import database_url, postgres, postgres_url  # noqa: F401
