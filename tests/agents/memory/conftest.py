import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from pentabus.agents.memory.store import SqlStore
from pentabus.shared.configuration import settings_from
from tests.support.processes import Process, free_port, require


@pytest.fixture(scope="session")
def postgres():
    """A server on loopback. Debian keeps its programs off PATH, and they refuse to run as root."""
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    initdb, port = Path(require(str(debian or "initdb"))), free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
            options["user"] = "postgres"
        make = [initdb, "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*make, "--no-locale"], check=True, capture_output=True, **options)
        serve = [initdb.with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        with Process([*serve, "-p", str(port)], Path(folder, "log"), **options) as server:
            try:
                yield server.ready() and f"postgresql://tester@127.0.0.1:{port}"
            finally:
                server.send_signal(signal.SIGQUIT)


@pytest.fixture
def postgres_url(postgres):
    name = f"test_{secrets.token_hex(4)}"
    engine = sa.create_engine(
        f"{postgres}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{postgres}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/memory.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def open_store(tmp_path):
    """Each call is another process's view of the same database."""
    with ExitStack() as stack:

        def open_store(namespace="default", **memory):
            settings = settings_from(
                {"memory": memory, "redis": {"namespace": namespace}}, tmp_path
            )
            return stack.enter_context(closing(SqlStore(settings)))

        yield open_store
