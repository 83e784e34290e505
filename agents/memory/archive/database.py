"""The SQL database: its connections, transactions and migrations."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pentabus.shared.errors import PentabusError, SettingsError
from pentabus.shared.settings import Settings, make_ignored

if TYPE_CHECKING:
    import sqlalchemy as sa

_BUSY_SECONDS = 30
_MIGRATION_LOCK = 0x70656E7461  # any number that all of PostgreSQL's clients agree on


class DatabaseError(PentabusError):
    """The database cannot be reached or used. The operator must fix that."""


class Database:
    """Every method blocks, and any thread may call it. SQLAlchemy is imported at the first use."""

    def __init__(self, settings: Settings) -> None:
        self._migrated = False
        self._migrating = threading.Lock()
        self._file: Path | None = settings.state_folder / "pentabus.db"  # none on a server
        self._url: sa.URL | None = None
        if settings.memory.url:
            self._url = url = _parse_url(settings.memory.url)
            on_disk = url.get_backend_name() == "sqlite"
            self._file = settings.folder / str(url.database) if on_disk else None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Yield a transaction. The database is first created or migrated if need be."""
        with self._migrating:
            if not self._migrated or self._missing:
                self._migrate()
        with self._transaction(write=True) as db:
            self._format(db)
            yield db

    @contextmanager
    def reading(self, since: int = 1) -> Iterator[sa.Connection | None]:
        """Yield a connection, or None if there is no data of format `since`. Never migrates."""
        if self._missing:
            self.close()
            yield None
            return
        with self._transaction(write=False) as db:
            yield db if self._format(db) >= since else None

    def exists(self) -> bool:
        with self.reading() as db:
            return db is not None

    def update(self) -> None:
        """Migrate a database of an older format, but create none."""
        if not self._migrated and self.exists():
            with self.writing():
                pass

    def identity(self) -> str:
        """Tell SQLite files apart by a token beside them: hosts and containers share paths."""
        if self._file is None:
            return "a server"
        with self._locked(self._file):
            if not (token := Path(f"{self._file}.id")).exists():
                token.write_text(secrets.token_hex(8))
            return token.read_text()

    def empty_log(self) -> None:
        """SQLite's write-ahead log still holds the pages that a deletion has changed."""
        if self._file and not self._missing:
            with self._wrap_errors(), self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._migrated = False
        if "_engine" in vars(self):
            self._engine.dispose()

    @property
    def _missing(self) -> bool:
        return self._file is not None and not self._file.exists()

    def _migrate(self) -> None:
        """Apply the due migrations in one transaction. Other processes may be doing the same."""
        import sqlalchemy as sa

        from pentabus.agents.memory.archive.schema import MIGRATIONS, version

        self.close()  # an open connection would go on writing to a file that has been deleted
        with self.reading():  # refuses a newer format before anything is touched
            pass
        with self._sqlite_lock(), self._transaction(write=True) as db:
            if db.dialect.name == "postgresql":
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if due := MIGRATIONS[self._format(db) :]:
                for migration in due:
                    migration(db)
                db.execute(version.update().values(version=len(MIGRATIONS)))
        self._migrated = True

    def _format(self, db: sa.Connection) -> int:
        import sqlalchemy as sa

        from pentabus.agents.memory.archive.schema import MIGRATIONS, version

        if not self._migrated and not sa.inspect(db).has_table(version.name):
            return 0
        found: int = db.execute(version.select()).scalar_one()
        if found > len(MIGRATIONS):
            raise DatabaseError(
                f"the database {self._name} has format {found}, and this Pentabus knows formats up "
                f"to {len(MIGRATIONS)}; upgrade Pentabus, or set memory.url to another database"
            )
        db.info["format"] = found
        return found

    @contextmanager
    def _sqlite_lock(self) -> Iterator[None]:
        """Put SQLite in WAL mode under a file lock: if two processes try at once, one fails."""
        if self._file is None:
            yield
            return
        with self._locked(self._file):
            with self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
            yield

    @contextmanager
    def _locked(self, file: Path) -> Iterator[None]:
        from filelock import FileLock

        with self._wrap_errors():
            file.parent.mkdir(parents=True, exist_ok=True)
            if self._url is None:
                make_ignored(file.parent)
            with FileLock(f"{file}.lock", timeout=_BUSY_SECONDS):
                yield

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._wrap_errors(), self._engine.begin() as db:
            if self._file:  # sqlite3 would begin only at the first write, after the reads
                db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        """Raise a database failure as DatabaseError. A rejected value keeps its own error."""
        import sqlalchemy as sa

        try:
            yield
        except (sa.exc.DataError, sa.exc.IntegrityError):
            raise
        except (sa.exc.DBAPIError, OSError) as error:
            self._migrated = False
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise DatabaseError(f"cannot use the database {self._name}: {cause}") from None

    @property
    def _name(self) -> str:
        return str(self._file or (self._url and self._url.set(query={})))  # with no password

    @cached_property
    def _engine(self) -> sa.Engine:
        import sqlalchemy as sa

        if self._url and not self._file:
            return sa.create_engine(self._url, hide_parameters=True, pool_pre_ping=True)
        url = (self._url or sa.URL.create("sqlite")).set(database=str(self._file))
        waits = {"timeout": _BUSY_SECONDS}
        engine = sa.create_engine(url, hide_parameters=True, connect_args=waits)
        # Overwrite what is deleted, or it would stay in the file's free pages.
        sa.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA secure_delete=ON"))
        return engine


def _parse_url(text: str) -> sa.URL:
    import sqlalchemy as sa

    try:
        url = sa.make_url(text)
        url.get_dialect().import_dbapi()
    except (sa.exc.ArgumentError, ValueError):
        examples = "sqlite:///jobs.db or postgresql://user:password@host/name"
        raise SettingsError(f"memory.url must be a database URL, such as {examples}") from None
    except ImportError as error:
        how = "type: pip install '.[postgres]'" if error.name == "psycopg" else "install it"
        raise SettingsError(f"memory.url needs the driver {error.name}; {how}") from None
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise SettingsError("memory.url must name a file; to keep a job out, set `archive: false`")
    return url
