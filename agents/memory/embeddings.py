"""Turn texts into vectors, with fastembed in this process or through an /embeddings endpoint."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pentabus.shared.errors import ModelError, SettingsError, describe
from pentabus.shared.settings.memory import MemorySettings
from pentabus.shared.values import shorten

if TYPE_CHECKING:
    import httpx2
    from fastembed import TextEmbedding

    from pentabus.agents.memory.index import Vectors

_TIMEOUT_SECONDS = 30
_LONGEST_INPUT = 2000  # characters; an endpoint may refuse what its model would cut


class Embedder:
    """Every method blocks, and any thread may call it."""

    def __init__(self, settings: MemorySettings) -> None:
        if not settings.embedding_url and not find_spec("fastembed"):
            raise SettingsError(
                "memory.embedding_model needs memory.embedding_url, or fastembed to run it here; "
                "type: pip install '.[embeddings]'"
            )
        self.name = settings.embedding_model or ""
        self._url = settings.embedding_url
        self._key = (settings.embedding_api_key or "").strip()
        self._model_lock = threading.Lock()

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Return a unit vector for each text."""
        import numpy as np

        texts = [text[:_LONGEST_INPUT] for text in texts]
        try:
            vectors = self._embed_remotely(texts) if self._url else self._embed_here(texts, query)
            rows = np.array(vectors, "<f4")
            if rows.ndim != 2 or len(rows) != len(texts) or not rows.size:
                raise ModelError("it did not give one vector for each text")
            if not np.isfinite(rows).all():
                raise ModelError("it gave a vector with something other than numbers")
        except Exception as error:
            cause = describe(error).replace(self._key, "[key]") if self._key else describe(error)
            raise ModelError(
                f'the embedding model "{self.name}" failed: {shorten(cause, 300)}'
            ) from None
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return rows

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _embed_remotely(self, texts: Sequence[str]) -> list[Any]:
        url = f"{(self._url or '').rstrip('/').removesuffix('/embeddings')}/embeddings"
        reply = self._client.post(url, json={"model": self.name, "input": texts})
        if not reply.is_success:
            raise ModelError(f"HTTP {reply.status_code}: {reply.text}")
        rows = sorted(reply.json()["data"], key=lambda row: row.get("index", 0))
        return [row["embedding"] for row in rows]

    def _embed_here(self, texts: Sequence[str], query: bool) -> list[Any]:
        with self._model_lock:
            return list(self._model.query_embed(texts) if query else self._model.embed(texts))

    @cached_property
    def _client(self) -> httpx2.Client:
        import httpx2

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        return httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS)

    @cached_property
    def _model(self) -> TextEmbedding:
        """A name that fastembed does not list is taken as a Hugging Face repository with ONNX."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        listed = (model["model"].lower() for model in TextEmbedding.list_supported_models())
        if self.name.lower() not in listed:
            source = ModelSource(hf=self.name)
            TextEmbedding.add_custom_model(self.name, PoolingType.MEAN, True, source, dim=0)
        return TextEmbedding(self.name)
