"""Settings of `pentabus serve`: who may come in, what they may approve, and how much they send."""

import re
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from pentabus.shared.errors import suggest
from pentabus.shared.plan import Several
from pentabus.shared.plumbing.validation import Strict

_Text = Annotated[str, Field(coerce_numbers_to_str=True)]
_User = Annotated[_Text, Field(min_length=1, max_length=200)]


class ServeSettings(Strict):
    keys: dict[_User, _Text] = Field(default_factory=dict, repr=False)  # user -> bearer key
    user_headers: dict[_User, str] = Field(default_factory=dict)  # a key's name -> a header
    approvers: Several[_User] = Field(default_factory=list)  # patterns of users
    agents: Several[str] = Field(default_factory=list)  # by default all
    origins: Several[str] = Field(default_factory=list)  # of web pages that may call it
    shared_files: bool = False  # jobs write to the workspace, not to a folder of their user's own
    requests_per_minute: PositiveInt = 600  # of one user
    open_per_user: PositiveInt = 250
    open_requests: PositiveInt = 1000

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        owners: dict[str, str] = {}
        for user, key in self.keys.items():
            if not re.fullmatch("[!-~]+", key):
                raise ValueError(f'the key of "{user}" must be ASCII with no spaces, and not empty')
            if (other := owners.setdefault(key, user)) != user:
                raise ValueError(f'"{other}" and "{user}" have the same key')
        for name in self.user_headers.keys() - self.keys.keys():
            raise ValueError(f'user_headers: there is no key "{name}"{suggest(name, self.keys)}')
        return self
