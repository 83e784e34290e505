"""Decode a file's bytes, detecting the encoding."""

from pentabus.shared.errors import ToolError


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252. Every line ending becomes \\n."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        if (found := from_bytes(data, cp_isolation=["utf_16", "cp1252"]).best()) is None:
            raise ToolError("it is not text in UTF-8, UTF-16 or Windows-1252") from None
        text = str(found)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
