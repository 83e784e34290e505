"""How model servers differ: quirks, prices and context sizes. It imports no protocol code."""
