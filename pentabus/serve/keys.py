"""Say which user a request comes from, by its bearer key."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from ipaddress import ip_address

from filelock import FileLock
from starlette.requests import HTTPConnection

from pentabus.serve.errors import RefusedError
from pentabus.shared.errors import InputError
from pentabus.shared.settings import Settings, make_ignored
from pentabus.shared.users import LOCAL_USER


@dataclass(slots=True)
class Visitor:
    """The sender of one request."""

    user: str
    may_approve: bool
    has_own_files: bool = True
    unnamed: str | None = None  # the header in which a chat front should have named its user
    front_key: str = ""  # that of the chat front which speaks for it, if one does
    gone: bool = False  # it has hung up

    @property
    def named(self) -> str:
        if self.unnamed:  # all of that front's users would share their memories
            raise InputError(f"this key must name its user in the header {self.unnamed}")
        return self.user


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._settings = serve = settings.serve
        self.local = None if serve.keys else _local_key(settings)
        keys = {LOCAL_USER: self.local} if self.local else serve.keys
        self.of_fronts = [keys[name] for name in serve.user_headers]
        self._users = {_hashed(key): user for user, key in keys.items()}

    def visitor(self, request: HTTPConnection) -> Visitor:
        if self.local and request.client and not is_loopback(request.client.host):
            only = "until `serve.keys` is set, only this machine may use the server"
            raise RefusedError(403, "local_only", only)
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        user = self._users.get(_hashed(key.strip())) if scheme.lower() == "bearer" else None
        if user is None:
            wrong = "the key is missing or wrong; send it as `Authorization: Bearer KEY`"
            raise RefusedError(401, "invalid_api_key", wrong, {"www-authenticate": "Bearer"})
        if header := self._settings.user_headers.get(user):
            if not (named := request.headers.get(header, "").strip()):
                return Visitor(user, False, unnamed=header)
            user = named
            with suppress(UnicodeError):  # Starlette reads every header as Latin-1
                user = named.encode("latin-1").decode()
            if user == LOCAL_USER:  # who may read the fleet's variables, and has the CLI's memories
                raise RefusedError(403, "reserved_user", f'{header} may not name "{LOCAL_USER}"')
        listed = any(fnmatchcase(user, pattern) for pattern in self._settings.approvers)
        is_local = bool(self.local)
        has_own_files = not (is_local or self._settings.shared_files)
        return Visitor(
            user, listed or is_local, has_own_files, front_key=key.strip() if header else ""
        )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host in ("localhost", "testclient")  # the second is Starlette's TestClient


def _hashed(key: str) -> bytes:
    """Keys are looked up by digest, so the time that it takes says nothing about them."""
    return sha256(key.encode()).digest()


def _local_key(settings: Settings) -> str:
    """It is kept in a file, so that clients can go on after a restart."""
    file = make_ignored(settings.state_folder) / "serve-key"
    with FileLock(f"{file}.lock"):
        file.touch(0o600)
        if not (key := file.read_text().strip()):
            file.write_text(key := f"pb-{secrets.token_urlsafe(24)}")
    return key
