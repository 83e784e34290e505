"""Turn a model's reply into checked nodes. It imports no strategy."""
