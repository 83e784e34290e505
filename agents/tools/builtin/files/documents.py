"""Read an image or a PDF: its text, and the file itself for a model that can see."""

import io

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.shared.errors import ToolError, describe
from pentabus.shared.plumbing.media import LARGEST, PDF, Media, media_type

_MOST_PAGES = 1000


def read_document(workspace: Workspace, path: str) -> tuple[str, Media | None] | None:
    """Return None for any other file. A PDF that is too large to send gives only its text."""
    real = workspace.file(path)
    with workspace.tool_errors(path, real), real.open("rb") as file:
        if not (kind := media_type(file.read(16))):
            return None
    data = workspace.read_bytes(path)
    if kind != PDF:
        return f"[an image, {kind}, of {len(data):,} bytes]", Media.of(path, data)
    pages = _pages(path, data)
    text = "\n\n".join(filter(None, pages))
    if text and len(data) > LARGEST:
        return text, None
    media = Media.of(path, data)
    media.pages, media.has_text = len(pages), bool(text)
    return text or "[a PDF of pictures, with no text]", media


def _pages(path: str, data: bytes) -> list[str]:
    import pypdf

    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        if len(pages) > _MOST_PAGES:
            raise ToolError(f'"{path}" has {len(pages):,} pages: the limit is {_MOST_PAGES:,}')
        return [page.extract_text().replace("\0", "").strip() for page in pages]
    except ToolError:
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError(f'"{path}" is a PDF with a password; save a copy without one') from None
    except Exception as error:  # a broken file raises errors of any kind
        raise ToolError(f'"{path}" is a PDF that cannot be read: {describe(error)}') from None
