"""Tools that are declared and not written: the entries of `tools` in the settings."""
