"""The team's files are for all to read. What a served user's job writes is that user's alone."""

import os
import re
import time

import openai
import pytest

from tests.agents.tools.isolation.test_bash import sandboxed
from tests.front.serve.conftest import calls
from tests.front.serve.test_openai import chat

STOCK = "item,count\nink,3\n"


@pytest.fixture
async def open_team(open_shop, tmp_path):
    files = tmp_path / "work"
    (files / "sheets").mkdir(parents=True)
    (files / "sheets/stock.csv").write_text(STOCK)
    (files / "rules.txt").write_text("be kind\n")

    async def open_team(allow=("*",), **serve):
        sections = {"toolbox": {"workspace": "work", "allow": allow}}
        shop = await open_shop(sections=sections, tools=allow, **serve)

        async def call(user, tool, **arguments):
            messages = [{"role": "user", "content": calls((tool, arguments))}]
            reply = await shop.openai(user).chat.completions.create(model="shop", messages=messages)
            return reply.choices[0].message.content

        shop.call, shop.files = call, files
        return shop

    return open_team


async def test_a_users_files_are_theirs_alone_until_they_are_forgotten(open_team):
    team = await open_team(keys={"安娜": "ann-key", "bo": "bo-key"})
    call = team.call
    await call("ann", "write_file", path="sheets/工资.csv", content="who,pay\ncanary,9\n")
    await call("ann", "write_file", path="canary/notes.txt", content="a canary")
    await call("ann", "append_file", path="canary/notes.txt", text="sings")
    assert "a canary\nsings" in await call("ann", "read_file", path="canary/notes.txt")
    listed = await call("ann", "ls", path="sheets")
    assert "sheets/stock.csv" in listed and "sheets/工资.csv" in listed
    assert "27" in await call("ann", "query", sql='SELECT pay * count FROM "工资", stock')
    assert "canary/notes.txt" in await call("ann", "grep", pattern="sings")
    assert "sheets/工资.csv" in await call("ann", "find", pattern="sheets/*")

    hers = next(team.files.glob(".pentabus/files/安娜-*"))
    asked = len(team.model.requests)
    assert "there is no" in await call("bo", "read_file", path="sheets/工资.csv")
    assert "may not touch" in await call("bo", "ls", path=str(hers))
    assert "may not touch" in await call("bo", "ls", path=".pentabus/files")
    assert "rules.txt" in await call("bo", "ls")
    assert "sheets/stock.csv" in await call("bo", "find", pattern="*")
    assert "be kind" in await call("bo", "grep", pattern=".")
    assert "there is no" in await call("bo", "query", sql='FROM "工资"')
    await call("bo", "write_file", path="sheets/工资.csv", content="who,pay\nbo,1\n")
    assert "bo" in await call("bo", "query", sql='SELECT who FROM "工资"')
    assert not any("canary" in request.text for request in team.model.requests[asked:])
    assert "canary" in await call("ann", "read_file", path="sheets/工资.csv")

    (team.files / "sheets/工资.csv").write_text("who,pay\nall,5\n")
    assert "canary" in await call("ann", "query", sql='FROM "工资"')
    assert (await team.client.forget("安娜")).files == 2 and not hers.exists()
    assert "all,5" in await call("ann", "read_file", path="sheets/工资.csv")
    assert "bo,1" in await call("bo", "read_file", path="sheets/工资.csv")


async def test_no_user_changes_the_teams_files(open_team):
    team = await open_team()
    for tool, more in {
        "write_file": {"content": "x"},
        "append_file": {"text": "x"},
        "edit_file": {"old": "ink", "new": "x"},
    }.items():
        assert "team's file" in await team.call("bo", tool, path="sheets/stock.csv", **more)
    assert "not a file" in await team.call("bo", "write_file", path="sheets", content="x")
    assert "too long" in await team.call("bo", "read_file", path="x" * 300)
    assert (team.files / "sheets/stock.csv").read_text() == STOCK


@pytest.mark.parametrize("serve", [{"shared_files": True}, {"keys": {}}])
async def test_a_common_folder_and_the_local_user_write_to_the_workspace(open_team, serve):
    team = await open_team(**serve)
    key = (
        "bo" if "shared_files" in serve else (team.files.parent / ".pentabus/serve-key").read_text()
    )
    await team.call(key, "append_file", path="rules.txt", text="be quick")
    assert (team.files / "rules.txt").read_text() == "be kind\nbe quick\n"


@sandboxed
async def test_a_command_sees_the_teams_files_and_its_users(open_team):
    team = await open_team(allow=["*", "bash"])
    call, files = team.call, team.files
    (files / "app").mkdir()
    (files / "app/.env").write_text("hush")
    (files / "app/readme").write_text("an app")
    await call("ann", "write_file", path="sheets/mine.txt", content="canary one")
    said = await call("ann", "bash", command="echo canary two >two; grep -r . .; echo x >rules.txt")
    for text in ("canary one", "canary two", "ink,3", "be kind", "an app", "Read-only"):
        assert text in said
    assert "hush" not in said
    assert "canary two" in await call("ann", "read_file", path="two")
    assert "be kind" in await call("ann", "read_file", path="rules.txt")

    hers = next(files.glob(".pentabus/files/ann-*"))
    said = await call("bo", "bash", command=f"ln -s {hers} link; grep -R . .; rm -r sheets")
    assert "ink,3" in said and "canary" not in said
    assert "leads out" in await call("bo", "read_file", path="link/two")
    assert "canary" not in await call("bo", "grep", pattern=".")
    assert (files / "sheets/stock.csv").read_text() == STOCK

    (files / "rules.txt").unlink()
    assert "rules.txt" not in await call("ann", "ls")
    assert "rules.txt" not in await call("ann", "bash", command="ls; chmod 500 sheets")
    assert (await team.client.forget("ann")).files == 2


async def test_stores_that_lie_in_the_workspace_are_not_the_teams_files(open_shop):
    shop = await open_shop(sections={"memory": {"url": "sqlite:///team.db"}}, tools=["*"])
    for goal in ("hello", calls(("ls", {})), calls(("read_file", {"path": "team.db-wal"}))):
        messages = [{"role": "user", "content": goal}]
        reply = await shop.openai().chat.completions.create(model="shop", messages=messages)
        said = reply.choices[0].message.content
        assert "team.db" not in said or "may not touch" in said
    assert "may not touch" in said


async def test_a_user_downloads_their_own_files_and_nothing_else(open_team):
    team = await open_team()
    hers, his = team.openai("ann").files, team.openai("bo").files
    assert (await hers.list()).data == []
    await team.call("ann", "write_file", path="报告/content", content="<b>一</b>")
    (file,) = (await hers.list()).data
    assert (file.filename, file.bytes) == ("报告/content", 10)
    assert await hers.retrieve(file.id) == file
    for id in (file.id, file.filename):
        got = await hers.content(id)
        assert got.text == "<b>一</b>"
        assert "attachment" in got.response.headers["content-disposition"]

    await team.call("bo", "write_file", path="mine.txt", content="his")
    ann, bo = sorted(team.files.glob(".pentabus/files/*-*"))
    (bo / "folder").symlink_to(ann)
    (bo / "link").symlink_to(ann / file.filename)
    os.mkfifo(bo / "pipe")
    assert [file.filename for file in (await his.list()).data] == ["mine.txt"]
    outside = ["link", "pipe", f"folder/{file.filename}", f"../{ann.name}/{file.filename}", "a\0"]
    for id in (file.id, "rules.txt", "file-", str(ann / file.filename), *outside):
        with pytest.raises(openai.NotFoundError):
            await his.content(id)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_chat_fronts_user_gets_links_to_what_the_job_wrote(open_team, stream, monkeypatch):
    team = await open_team(user_headers={"bo": "X-User"})
    front, browser = team.openai("bo", default_headers={"X-User": "cy"}), team.http("no key")
    goal = calls(("write_file", {"path": "图](x).md", "content": "hers"}))
    said = await chat(front, goal, stream=stream)
    (link,) = re.findall(r"\n\n- \[图\\]\\\(x\\\)\\.md]\((\S+)\)$", said)
    assert (await browser.get(link)).text == "hers"
    assert "/files/" not in await chat(front, "Thanks", stream=stream)
    assert "/files/" not in await chat(team.openai("ann"), goal, stream=stream)

    assert (await browser.get(link.replace("/files/W", "/files/X"))).status_code == 404
    monkeypatch.setattr("pentabus.serve.files.time", lambda: time.time() + 8 * 86_400)
    assert (await browser.get(link)).status_code == 404
