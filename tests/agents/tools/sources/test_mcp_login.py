"""`pentabus login` and its tokens, against the SDK's own server."""

import asyncio
import logging
import os
import re
import shutil
import threading
from contextlib import AsyncExitStack, closing

import httpx2
import pytest
from mcp.server.mcpserver import Context
from mcp.shared.auth import OAuthClientInformationFull

from pentabus.agents.tools.sources.mcp.entry import McpEntry
from pentabus.agents.tools.sources.mcp.login import Login, entry_named
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import InputError, SettingsError
from tests.agents.tools.sources.hosted import hosted
from tests.front.commandline import CommandLine
from tests.support.processes import free_port


@pytest.fixture
def cli(tmp_path):
    (tmp_path / "laptop").mkdir()
    with closing(CommandLine(tmp_path / "laptop")) as cli:
        cli.environment["BROWSER"] = shutil.which("true")
        yield cli


def log_in(cli, *arguments, paste=False):
    process = cli.start("login", *arguments)
    link = next(found for line in process.stderr if (found := re.search(r"http://\S+", line)))[0]
    page = httpx2.get(link, follow_redirects=not paste, trust_env=False)
    out, err = process.communicate(page.headers["location"] + "\n" if paste else "", timeout=60)
    assert process.returncode == 0, err
    return out + err


async def test_one_login_serves_workers_elsewhere_until_it_is_forgotten(
    cli, configure, fleet, call, caplog, tmp_path
):
    caplog.set_level(logging.DEBUG)
    with hosted(login=True) as server:
        entry = {"mcp": server.url, "name": "wiki"}
        with pytest.raises(SettingsError, match="run `pentabus login wiki`"):
            await fleet(declared=[entry])
        cli.settings(tools=[entry], redis=configure().redis.model_dump())
        said = await asyncio.to_thread(log_in, cli, "wiki")
        client, _ = [await fleet(declared=[entry]) for _ in range(2)]
        assert (await call(client, "whoami")).output == "Bearer [secret]"

        server.issuer.access.clear()
        nodes = await asyncio.gather(*(call(client, "whoami") for _ in range(8)))
        assert {node.output for node in nodes} == {"Bearer [secret]"}
        assert len({node.worker for node in nodes}) == len(server.issuer.issued) == 2

        evaluated = configure(tools=[entry])
        evaluated.redis.use_memory()
        assert "whoami" in Toolbox(evaluated).tools

        await asyncio.to_thread(cli, "login", "--forget")
        assert not server.issuer.refresh
        assert "pentabus login wiki" in (await call(client, "whoami")).error
        said += await asyncio.to_thread(log_in, cli)
        assert (await call(client, "whoami")).status == "done"
    assert not [t for pair in server.issuer.issued for t in pair if t in said + caplog.text]
    assert not list(tmp_path.rglob("logins"))


async def test_a_user_acts_only_under_their_own_login(configure, fleet, monkeypatch):
    async def log_in_as(user):
        async with AsyncExitStack() as stack:
            await Login(McpEntry(mcp=server.url), configure(), stack, user).start()

    async def account_of(user):
        job = await client.submit({"plan": [{"id": "it", "action": "account"}], "user": user})
        return (result := await job.wait()).error or result.output

    def browse(link, *_, **__):
        options = {"follow_redirects": True, "trust_env": False}
        threading.Thread(target=httpx2.get, args=[link], kwargs=options).start()
        return True

    monkeypatch.setattr("webbrowser.open", browse)
    monkeypatch.setattr("pentabus.agents.tools.sources.mcp.server._MOST_IDLE", 1)
    with hosted(login=True) as server:

        @server.server.tool(structured_output=False)
        def account(ctx: Context) -> str:
            token = ctx.headers["authorization"].split()[1]
            return f"number {[access for access, _ in server.issuer.issued].index(token)}"

        await log_in_as(None)
        await log_in_as("ann")
        client = await fleet(declared=[{"mcp": server.url, "name": "wiki"}])
        for user, number in [(None, 0), ("ann", 1), ("default", 0)]:
            assert await account_of(user) == f"number {number}"
        for user in ("bob", "cat"):
            assert f"pentabus login wiki --user {user}" in await account_of(user)
        assert await account_of("ann") == "number 1"


def test_a_registered_client_logs_in_with_no_redis_and_a_browser_elsewhere(cli):
    with hosted(login=True, registers=False, old=True) as server:
        cli.settings(tools=[{"mcp": server.url}])
        assert f"register a client with {server.base}" in cli("login", code=1).stderr
        back = f"http://127.0.0.1:{free_port()}/callback"
        own = {"client_id": "ours", "client_secret": "the-clients-secret"}
        server.issuer.clients["ours"] = OAuthClientInformationFull(
            **own, redirect_uris=[back], token_endpoint_auth_method="client_secret_post"
        )
        oauth = own | {"issuer": server.base, "redirect_uri": back}
        cli.settings(tools=[{"mcp": server.url, "oauth": oauth}])
        assert ".pentabus/logins" in log_in(cli, paste=True)
        server.issuer.access.clear()
        job = cli.write("job.json", [{"id": "it", "action": "whoami"}])
        assert cli.json("run", job)["output"] == "Bearer [secret]"
    [file] = (cli.folder / ".pentabus/logins").iterdir()
    assert file.stat().st_mode & 0o077 == 0


def test_a_server_is_found_by_what_a_user_would_call_it():
    linear = McpEntry(mcp="https://mcp.linear.test/mcp")
    wiki = McpEntry(mcp="https://mcp.other.test/mcp?key=1", prefix="wiki_")
    for name, entry in [("linear", linear), ("wiki", wiki), (wiki.label, wiki)]:
        assert entry_named(name, [linear, wiki]) is entry
    for name in (None, "mcp", "absent"):
        with pytest.raises(InputError, match=r"name one of https://mcp.linear.test/mcp, \S+/mcp$"):
            entry_named(name, [linear, wiki])


def test_a_proxy_is_used_but_not_for_loopback(tmp_path, monkeypatch, service):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", service.url)
    with hosted() as server:
        down = {"url": f"redis://127.0.0.1:{free_port()}"}  # a server with no login needs no Redis
        Toolbox(settings_from({"tools": [{"mcp": server.url}], "redis": down}, tmp_path))
    assert not service.seen and not list(tmp_path.iterdir())
    service.answer = lambda _: (404, "text/plain", "")
    with pytest.raises(SettingsError):
        Toolbox(settings_from({"tools": [{"mcp": "http://tools.test/mcp"}]}, tmp_path))
    assert service.seen[0].line == "POST http://tools.test/mcp"
    command = ["sh", "-c", "echo via $HTTP_PROXY >&2; sleep 0.2"]
    with pytest.raises(SettingsError, match=f"via {service.url}"):
        Toolbox(settings_from({"tools": [{"mcp": command}]}, tmp_path))
