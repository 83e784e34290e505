"""What an agent's runtime costs on a model that answers at once, beside pydantic-ai and DBOS."""
