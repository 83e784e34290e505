"""The `bash` tool and its sandbox. It may import `files`."""
