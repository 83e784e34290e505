"""An MCP server's entry in the settings."""

import re
import shlex
from importlib.util import find_spec
from typing import Self

from pydantic import Field, model_validator

from pentabus.agents.tools.sources.choice import Choice
from pentabus.shared.errors import InputError
from pentabus.shared.plan import Several
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.values import Json

_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")  # a URL's login and its query


class OAuth(Strict):
    shared: bool = False  # every user's jobs act as the account that the operator logged in with
    scopes: Several[str] | None = None  # by default, those that the server suggests
    redirect_uri: str | None = None
    # For a server with which a client cannot register itself:
    issuer: str | None = None
    client_id: str | None = Field(default=None, coerce_numbers_to_str=True)
    client_secret: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.client_id or self.client_secret) and not (self.client_id and self.issuer):
            raise ValueError("a client needs its client_id, and the issuer that gave it")
        return self


class McpEntry(Choice):
    mcp: Several[str] = Field(min_length=1)
    name: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    trust_hints: bool = False
    oauth: OAuth = Field(default_factory=OAuth)

    @classmethod
    def read(cls, written: dict[str, Json]) -> Self:
        if not find_spec("mcp"):
            raise InputError("MCP servers need the extra: pip install 'pentabus[mcp]'")
        entry = validate(cls, written)
        try:
            if len(entry.mcp) == 1 and not entry.url:
                program, *arguments = shlex.split(entry.mcp[0])
                entry.mcp = [program, *arguments]
        except ValueError:
            raise InputError("mcp must be a URL or a command, with its quotes closed") from None
        return entry

    @property
    def url(self) -> str | None:
        return self.mcp[0] if self.mcp[0].startswith(("http://", "https://")) else None

    @property
    def label(self) -> str:
        return self.name or _URL_SECRETS.sub("", self.mcp[0])

    def __str__(self) -> str:
        return f'the MCP server "{self.label}"'
