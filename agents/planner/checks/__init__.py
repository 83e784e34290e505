"""Check a model's replies and calls against what it was shown. It imports no strategy.

`replies`, `answers`, `queries` and `effects` each check one kind of output, and raise an objection.
Only `tool_fit` asks the model.
"""
