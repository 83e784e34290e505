"""Building blocks that know nothing of scheduling, such as JSON codecs. It imports no Redis."""
