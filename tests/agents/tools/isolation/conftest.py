import pytest

from tests.support.processes import ROOT, Processes


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path, PYTHONPATH=str(ROOT)) as processes:
        yield processes


@pytest.fixture
def start(processes, configure, tmp_path):
    """Start `pentabus worker --role ROLE` with the settings that `fleet` makes of the sections."""

    def start(role, *options, **sections):
        settings = configure(**sections).model_dump_json(exclude_unset=True)
        (tmp_path / "pentabus.yaml").write_text(settings)
        return processes.start("worker", "--role", role, *options).ready()

    return start
