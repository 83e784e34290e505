"""Words and BM25 ranking, without a model. It imports no other package."""
