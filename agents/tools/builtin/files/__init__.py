"""Tools that read, write and search files. They import no other tools."""
