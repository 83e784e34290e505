"""Send requests and parse streamed replies. It may import `providers`, `faults` and `text`."""
