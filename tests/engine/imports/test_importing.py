import base64
import json
import os
import sqlite3
import tracemalloc
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from engine import paths
from engine.errors import TillerError
from engine.imports import records
from engine.imports.agents import AGENTS, conversation, find_one
from engine.imports.importing import import_session
from engine.imports.listing import list_importable
from engine.imports.records import Losses
from engine.log.codec import encode_entry
from engine.log.lookup import latest_session
from engine.log.replay import Lineage
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from kit.fake_model import FakeModel
from kit.other_agents import install
from kit.sessions import WIRES, Driver
from tui import cli

CODEX_FORK = "01a2b746"
CHECK = "python3 -B -c 'import app; print(app.greet())'"
FIRST, SECOND, LAST = "Fix the typo in app.py", "Check that it works", "Thanks, anything else?"
SECRET = "hunter2-very-secret-value"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path.resolve() / "my_app").mkdir()
    monkeypatch.chdir(folder)
    return folder


def found(agent, query=None):
    query = (CODEX_FORK if agent == "codex" else "") if query is None else query
    return find_one(agent, query, Path.cwd(), os.environ)


def bring(agent, query=None):
    return import_session(found(agent, query), os.environ)


def payloads(id):
    return [entry.payload for entry, _ in Lineage(id).entries()]


def story(entries):
    """Prompts, replies, calls and results, a line for each."""
    lines = []
    for payload in entries:
        match getattr(payload, "item", payload):
            case UserItem(text, synthetic):
                lines.append(f"{synthetic or ''}> {text}")
            case AssistantItem() as item:
                lines += [item.text] * bool(item.text)
                lines += [f"{c.name} {c.input.get('command', '')}".strip() for c in item.calls]
            case ToolResultsItem(results):
                lines.append(" ".join("failed" if r.is_error else "ok" for r in results))
            case e.Compacted():
                lines.append("compacted")
    return lines


def prompts(entries):
    return [line[2:] for line in story(entries) if line.startswith("> ")]


def results(entries):
    items = (getattr(payload, "item", None) for payload in entries)
    return [r for item in items if isinstance(item, ToolResultsItem) for r in item.results]


def append(path, *lines):
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    later = path.stat().st_mtime_ns + 10**9
    os.utime(path, ns=(later, later))


def claude_goes_on(path, *turns):
    """Each turn is a record, or the content of a user's message."""
    known = [json.loads(line).get("uuid") for line in path.read_text().splitlines()]
    parent, numbers = next(filter(None, reversed(known))), count(len(known))
    for turn in turns:
        record = turn if isinstance(turn, dict) else {"type": "user", "message": {"content": turn}}
        append(path, record | {"parentUuid": parent, "uuid": (parent := f"u{next(numbers)}")})


def claude_reply(*blocks):
    return {"type": "assistant", "apiBlockIndex": 0, "message": {"id": "m", "content": blocks}}


def files_of(home):
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in home.rglob("*") if p.is_file()}


@pytest.mark.parametrize("agent", AGENTS)
async def test_the_live_branch_comes_whole_and_goes_on_on_every_wire(agent, folder):
    install(agent, folder)
    before = files_of(Path.home())
    outcome = bring(agent)
    assert (outcome.how, outcome.left_out) == ("new", [])
    assert files_of(Path.home()) == before
    assert latest_session(folder) == outcome.session_id

    reads, delegates = agent in ("claude", "opencode"), ["subagent", "ok"]
    expected = [f"> {FIRST}", "Let me look.", "bash cat app.py", *["read"] * reads]
    expected += ["ok ok" if reads else "ok", "apply_patch" if agent == "codex" else "edit", "ok"]
    expected += ["Fixed the typo."]
    if agent != "gemini":
        expected += [f"> {SECOND}", f"bash {CHECK}", "bash ls missing", "ok failed"]
        expected += [*delegates * reads, "It prints hello.", "compacted"]
    if agent == "opencode":
        expected += ["system_reminder> [vendor text removed]", "Nothing more to do."]
    entries = payloads(outcome.session_id)
    assert story(entries) == [*expected, f"> {LAST}", "Nothing else."]
    assert results(entries)[0].content.strip() == 'def greet():\n    return "helo"'
    assert not any("</" in result.content for result in results(entries))
    [diff] = [result.diff for result in results(entries) if result.diff]
    assert diff.endswith(
        '@@ -1,2 +1,2 @@\n def greet():\n-    return "helo"\n+    return "hello"\n'
    )

    with FakeModel(lambda _: "Going on.") as server:
        for model in WIRES:
            launch = {"cwd": folder, "model": model, "default_mode": "edit"}
            driver = await Driver(server, resume=outcome.session_id, **launch).start()
            await driver.say("Go on")
            assert driver.state.mode == "edit"
            await driver.end()
    assert len(server.requests) == len(WIRES)
    for request in server.requests:
        assert not request.problems and request.mentions("You are Tiller")
        assert request.mentions("Nothing else.")
        assert request.mentions("cat app.py") == (agent == "gemini")
        assert request.mentions("was fixed and checked") == (agent != "gemini")
        assert request.mentions("It prints hello.") == (agent in ("claude", "pi"))  # they keep it
    assert bring(agent)[:2] == (outcome.session_id, "unchanged")


def test_importing_again_adds_what_is_new_and_loses_nothing(folder):
    path = install("claude", folder)
    first = bring("claude").session_id

    def listed():
        return [row.imported_as for row in list_importable(folder, os.environ)[0]]

    append(path, {"type": "cost-state"})
    assert listed() == [first]
    claude_goes_on(path, "More", claude_reply({"type": "text", "text": "Done."}))
    assert listed() == [None]
    assert bring("claude")[:2] == (first, "extended") and listed() == [first]
    assert prompts(payloads(first)) == [FIRST, SECOND, LAST, "More"]
    assert (lineage := Lineage(first)).replay().history.last.text == "Done."
    assert not lineage.warnings

    said = e.Entry(id="own", payload=e.ItemAdded(UserItem("Said to Tiller")))
    with (paths.sessions_dir() / f"{first}.jsonl").open("ab") as log:
        log.write(encode_entry(said)[1])
    claude_goes_on(path, "Said to the other")
    second = bring("claude")
    assert second.how == "new" and prompts(payloads(second.session_id))[-1] == "Said to the other"
    assert prompts(payloads(first))[-1] == "Said to Tiller"
    assert len(list(paths.sessions_dir().iterdir())) == 2


def test_what_claude_code_adds_to_a_conversation_and_secrets(folder, monkeypatch):
    path = install("claude", folder)
    (folder / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    monkeypatch.setenv("MY_TOKEN", "tok-Zq81hh3k2LmQ9x7")
    todos = {"todos": [{"content": "Test", "status": "pending", "activeForm": "Testing"}]}
    claude_goes_on(
        path,
        "<bash-input>cat .env</bash-input>",
        f"<bash-stdout>{SECRET}</bash-stdout><bash-stderr></bash-stderr>",
        "<command-message>ship</command-message><command-name>/ship</command-name>",
        {"type": "user", "isMeta": True, "message": {"content": "Ship it well."}},
        [
            {"type": "text", "text": "tok-Zq81hh3k2LmQ9x7 \ud83d"},
            {"type": "image", "source": {"data": PNG}},
        ],
        claude_reply(
            {"type": "text", "text": f"It is {SECRET}."},
            {"type": "tool_use", "id": "a", "name": "TodoWrite", "input": todos},
            {"type": "tool_use", "id": "b", "name": "Bash", "input": {"command": f"db {SECRET}"}},
        ),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Be careful"}},
        [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}],
        "[Request interrupted by user for tool use]",
    )
    append(path, {"type": "custom-title", "customTitle": f"About {SECRET}"})
    id, mask = bring("claude").session_id, "«masked:DB_PASSWORD»"
    assert story(payloads(id))[-10:] == [
        f"shell> $ cat .env\n{mask}",
        "> /ship",
        "system_reminder> Ship it well.",
        "> «masked:MY_TOKEN» \ufffd",
        f"It is {mask}.",
        "todo_write",
        f"bash db {mask}",
        "ok failed",
        "steer> Be careful",
        "system_reminder> [Request interrupted by user]",
    ]
    state = Lineage(id).replay()
    assert [todo.content for todo in state.todos] == ["Test"]
    assert state.name == list_importable(folder, os.environ)[0][0].title == f"About {mask}"
    assert [len(item.images) for item in state.history.items if getattr(item, "images", ())] == [1]
    assert results(payloads(id))[-1].outcome == "unknown"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("~/.claude/settings.json", '{"env": {"DB_PASSWORD": "%s"}}'),
        (".claude/settings.local.json", '{"env": {"ANTHROPIC_AUTH_TOKEN": "%s"}}'),
        (".mcp.json", '{"mcpServers": {"a": {"url": "https://me:%s@a.test/mcp"}}}'),
        ("~/.claude.json", '{"mcpServers": {"a": {"command": "a", "env": {"TOKEN": "%s"}}}}'),
        ("~/.codex/config.toml", '[mcp_servers.a]\ncommand = "a"\nenv = {TOKEN = "%s"}'),
    ],
)
def test_the_secrets_of_the_other_agents_settings_are_masked(folder, name, text):
    path, settings = install("claude", folder), Path(name).expanduser()
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(text % SECRET)
    claude_goes_on(path, claude_reply({"type": "text", "text": f"It is {SECRET}."}))
    assert story(payloads(bring("claude").session_id))[-1].startswith("It is «masked:")


def test_rewinds_and_branches_are_followed(folder):
    original = install("codex", folder)
    assert prompts(payloads(bring("codex", "01a2b733").session_id)) == [FIRST]
    original.unlink()
    with pytest.raises(TillerError, match="no session"):
        bring("codex")

    said = {"type": "message", "message": {"role": "user", "content": "Another way"}}
    append(install("pi", folder), said | {"id": "x", "parentId": "3b5d1c10"})
    assert prompts(payloads(bring("pi").session_id)) == [FIRST, "Another way"]

    with closing(sqlite3.connect(install("opencode", folder))) as in_use:
        in_use.execute(
            """UPDATE session SET revert = '{"messageID":"msg_2b7344f3a0010rsobvwfkqRjEW"}'"""
        )
        in_use.commit()
        assert prompts(payloads(bring("opencode").session_id)) == [FIRST]

    path = install("gemini", folder)
    old = [json.loads(line).get("id") for line in path.read_text().splitlines()]
    new = {"s": "<state_snapshot>Fixed.</state_snapshot>", "k": LAST, "x": "Taken back"}
    append(path, *({"id": id, "type": "user", "content": text} for id, text in new.items()))
    append(path, {"$rewindTo": "x"}, {"$patch": {"removeIds": list(filter(None, old))}})
    id = bring("gemini").session_id
    assert story(payloads(id))[-3:] == ["Fixed the typo.", "compacted", f"> {LAST}"]
    assert len(Lineage(id).replay().history.items) == 3


@pytest.mark.parametrize("agent", ["claude", "codex", "pi", "gemini"])
def test_damage_costs_only_the_damaged_lines(agent, folder, monkeypatch):
    path = install(agent, folder)
    for other in path.parent.iterdir():
        if other != path and other.is_file():
            other.unlink()
    clean = story(conversation(found(agent, ""), Losses()))
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    assert story(conversation(found(agent, ""), losses := Losses())) == clean and not losses.told()

    monkeypatch.setattr(records, "_RECORD_BYTES", 50_000)
    hit = [line for line in lines if b'"Fixed the typo."' in line and b'"compacted"' not in line]
    lines = [line[:70] if line in hit else line for line in lines]
    lines += [b'{"type":"novelty"}', b"x" * 120_000]
    path.write_bytes(b"\n".join([*lines, b'{"type":"us']))
    outcome = bring(agent, "")
    assert story(payloads(outcome.session_id)) == [s for s in clean if s != "Fixed the typo."]
    too_long, damaged, unknown = outcome.left_out
    assert f"line {len(lines)}, which is over" in too_long and "damaged records: line" in damaged
    assert unknown == "Skipped 1 unknown record: novelty."
    assert damaged in payloads(outcome.session_id)[-2].text


def test_memory_does_not_grow_with_the_session(folder):
    path = install("claude", folder)
    claude_goes_on(path, *["Go", claude_reply({"type": "text", "text": "word " * 20_000})] * 60)
    session = found("claude")
    tracemalloc.start()
    try:
        assert sum(1 for _ in conversation(session, Losses())) > 120
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_the_command_lists_imports_and_refuses_clearly(folder, capfd):
    assert cli.main(["import"]) == 0 and cli.main(["import", "pi"]) == 2
    assert "pi has no session in" in capfd.readouterr().err
    for agent in AGENTS:
        install(agent, folder if agent != "pi" else folder.with_name("my-app"))
    assert cli.main(["import", "Claude"]) == 0
    assert capfd.readouterr().out == f"{latest_session(folder)}\n"
    assert cli.main(["import", "--json"]) == 0
    rows = json.loads(capfd.readouterr().out)
    assert sorted((row["agent"], row["title"], row["imported_as"]) for row in rows) == [
        ("claude", FIRST, latest_session(folder)),
        *[("codex", FIRST, None)] * 2,
        ("gemini", FIRST, None),
        ("opencode", "Fix the greeting", None),
    ]
    assert cli.main(["import", "codex", "01a2"]) == 2 and "fits 2" in capfd.readouterr().err
    assert cli.main(["import", "pi", "01A2"]) == 0 and "tiller -r " in capfd.readouterr().err

    database = Path.home() / ".local/share/opencode/opencode.db"
    database.write_bytes(b"not a database" * 100)
    assert cli.main(["import"]) == 0 and cli.main(["import", "opencode"]) == 1
    assert capfd.readouterr().err.count("Cannot read opencode's sessions") == 2
