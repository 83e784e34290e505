import json
import shutil
import subprocess
from urllib.parse import quote

import pytest
import redis

from pentabus.shared.documents import parse_document
from pentabus.shared.jobs import parse_job
from pentabus.shared.limits import Limits
from tests.support.processes import SUBMIT, Processes, free_port, require, until

INBOX = "pentabus:{default}:inbox"
AWKWARD = 'It\'s "就业" \\n `id` $HOME %s *\r\n\tsecond line é\n\n'
PASSWORD = "p@ss/w:rd%20 é&?"


def compute(expression, **fields):
    plan = [{"id": "a", "action": "compute", "input": {"expression": expression}}]
    return json.dumps({"plan": plan, **fields}).encode()


@pytest.fixture
def processes(tmp_path):
    require("redis-cli")
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture
def server(processes):
    """A Redis with no Coordinator, on the port where the script looks last."""
    server = processes.redis(port=processes.environment["PENTABUS_REDIS_PORT"])
    with redis.Redis.from_url(server.url, protocol=2) as client:
        yield client


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("served"), PENTABUS_NAMESPACE="team-1") as processes:
        processes.environment["PENTABUS_REDIS_URL"] = processes.redis().url
        processes.fleet(["executor", "evaluator"])
        yield processes


def arrival(processes, client, *arguments, **environment):
    """Return what the script puts in the inbox, without waiting for it to end."""
    before = client.xlen(INBOX)
    processes.spawn(*SUBMIT, *arguments, **environment)
    until(lambda: client.xlen(INBOX) > before)
    return client.xrevrange(INBOX, count=1)[0][1]


@pytest.mark.parametrize("goal", [AWKWARD, "- list the files", "Summarise data/jobs.json", "总结"])
def test_a_goal_arrives_intact(processes, server, goal):
    assert arrival(processes, server, goal)[b"goal"] == goal.encode()


def test_a_file_arrives_intact_with_only_redis_cli_on_the_path(processes, server, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/redis-cli").symlink_to(shutil.which("redis-cli"))
    (tmp_path / "my job.yaml").write_bytes(content := AWKWARD.encode("utf-16") * 20_000)
    assert arrival(processes, server, "my job.yaml", PATH=str(tmp_path / "bin"))[b"job"] == content


def test_the_id_is_printed_before_any_coordinator_is_up(processes, server, tmp_path):
    documents = [
        '{"plan": [{"id": "a", "action": "ls"}], "id": "r\\u00e9-1"}',
        '{"goal": "say \\"id\\": \\"no\\"", "inputs": {"id": "no"}}',
        '\ufeff{"id": 2026, "goal": "g"}',
        "\ufeff# id: no\r\n---\r\nplan:\r\n- id: a\r\n  action: ls\r\nid: '报告'  # mine\r\n",
        "goal: |\n  id: no\nplan:\n  - action: ls\n    id: a\n",
        '  goal: g\n  "id": 007\n',
        "- id: a\n  action: ls\n",
    ]
    for number, text in enumerate(documents):
        (tmp_path / f"{number}.job").write_bytes(text.encode())
    scripts = [processes.spawn(*SUBMIT, f"{number}.job") for number in range(len(documents))]
    assert [script.exit_code() for script in scripts] == [0] * len(documents)
    entries = {fields[b"job"].decode(): id.decode() for id, fields in server.xrange(INBOX)}
    for text, script in zip(documents, scripts, strict=True):
        own = parse_job(parse_document(text.encode(), Limits()), Limits()).id
        warning, printed = script.output.splitlines()
        assert printed == (own or entries[text])
        assert "no Coordinator has answered" in warning


def test_an_id_that_only_a_parser_can_find_waits_for_the_coordinator(processes, server, tmp_path):
    (tmp_path / "flow.yaml").write_text("{goal: g, id: flowing}")
    script = processes.spawn(*SUBMIT, "flow.yaml")
    script.expect("no Coordinator has answered")
    processes.start("coordinator", PENTABUS_REDIS_URL=url_of(processes))
    assert (script.exit_code(), script.output.splitlines()[-1]) == (0, "flowing")


def url_of(processes):
    return f"redis://127.0.0.1:{processes.environment['PENTABUS_REDIS_PORT']}"


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{password}@127.0.0.1:{port}/3",
        "redis://ada:other@localhost:{port}?db=3",
        "unix://:{password}@{socket}?db=3",
        "unix://{socket}?password={password}&db=3",
    ],
)
def test_passwords_databases_and_sockets_work(processes, tmp_path_factory, url):
    socket = tmp_path_factory.mktemp("s") / "a b"
    ada = ["--user", "ada", "on", ">other", "~*", "+@all"]
    port = processes.redis("--requirepass", PASSWORD, "--unixsocket", socket, *ada).port
    url = url.format(password=quote(PASSWORD, safe=""), port=port, socket=quote(str(socket)))
    with redis.Redis.from_url(url, protocol=2) as client:
        assert arrival(processes, client, "a goal", PENTABUS_REDIS_URL=url)[b"goal"] == b"a goal"


def test_tls_works(processes, tmp_path):
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run([require("openssl"), *make.split()], cwd=tmp_path, capture_output=True)
    files = "--tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    server = processes.redis("--tls-port", port := free_port(), *files.split())
    url = f"rediss://localhost:{port}?ssl_ca_certs=cert.pem"
    with redis.Redis.from_url(server.url, protocol=2) as client:
        assert arrival(processes, client, "a goal", PENTABUS_REDIS_URL=url)[b"goal"] == b"a goal"


def test_a_wrong_password_is_named_but_not_shown(processes):
    port = processes.redis("--requirepass", "right").port
    done = processes.submit("a goal", PENTABUS_REDIS_URL=f"redis://:hunter2@127.0.0.1:{port}")
    assert (done.returncode, done.stdout) == (1, "")
    assert "WRONGPASS" in done.stderr
    assert "hunter2" not in done.stderr


def test_an_unreachable_redis_is_named(processes):
    done = processes.submit("--wait", "a goal")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"Redis at 127.0.0.1:{processes.environment['PENTABUS_REDIS_PORT']}" in done.stderr
    assert "pentabus up" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jbo.yaml"], "jbo.yaml: no such file"),
        (["job.ymal"], "no such file"),
        (["./my job.json"], "no such file"),
        (["."], "is a folder"),
        (["two", "words"], "one goal in quotes"),
        ([], "usage:"),
        ([" \n"], "the goal is empty"),
        (["--wiat", "a goal"], "unknown option --wiat"),
    ],
)
def test_a_slip_submits_nothing(processes, server, arguments, message):
    done = processes.submit(*arguments)
    assert (done.returncode, done.stdout, server.exists(INBOX)) == (2, "", 0)
    assert message in done.stderr


def test_wait_prints_the_result(served):
    value = {"text": AWKWARD, "big": 1234567890123456789, "refused": True, "status": "failed"}
    job = compute("1", id="报告-1", inputs=value, output="${{ inputs }}")
    assert served.submit("-", input=job).stdout == "报告-1\n"
    done = served.submit("--wait", "-", input=job)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["output"] == value


@pytest.mark.parametrize(
    ("job", "status", "code"),
    [
        (compute("1 / 0"), "failed", 1),
        (b'{"plan": [', "failed", 2),
        (compute("1", budget={"nodes": 0}), "escalated", 3),
    ],
)
def test_wait_exits_with_the_jobs_code(served, job, status, code):
    done = served.submit("--wait", "-", input=job)
    assert (json.loads(done.stdout)["status"], done.returncode) == (status, code)


def test_a_refused_job_says_why_without_wait(served):
    done = served.submit("-", input=b"id: slip\ngaol: x")
    assert (done.returncode, done.stdout) == (2, "slip\n")
    assert 'did you mean "goal"' in done.stderr


def test_a_broken_job_does_not_pass_for_an_earlier_one_with_its_id(served):
    assert served.submit("--wait", "-", input=compute("1", id="taken")).returncode == 0
    done = served.submit("--wait", "-", input=b"id: taken\ngaol: x")
    assert (done.returncode, done.stdout) == (2, "")
    assert 'did you mean "goal"' in done.stderr


def test_wait_outlasts_a_restart_of_redis(processes, tmp_path):
    durable = ["--appendonly", "yes", "--appendfsync", "always"]
    server = processes.redis(*durable)
    processes.environment["PENTABUS_REDIS_URL"] = server.url
    (tmp_path / "job.json").write_bytes(compute("6 * 7"))
    script = processes.spawn(*SUBMIT, "--wait", "job.json")
    script.expect("no Coordinator has answered")
    server.kill()
    server.wait()
    processes.redis(*durable, port=server.port)
    processes.fleet(["executor"])
    assert script.exit_code() == 0
    assert json.loads(script.output.splitlines()[-1])["output"] == 42
