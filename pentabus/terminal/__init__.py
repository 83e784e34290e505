"""Show jobs and events in a terminal. It may import any front end but `cli` and `servers`."""
