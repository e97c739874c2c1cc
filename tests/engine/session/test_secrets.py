"""Secrets through whole sessions: none in a request, a log, a trace or an export."""

import asyncio
import json
import os
import random
import stat
import string
from itertools import count

import pytest

from engine.log.export import WRITERS, export_session
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import Noted
from engine.protocol.items import Attachment
from engine.protocol.stream import ToolResultDelta
from kit import mcp_server
from kit.sessions import WIRES, last_text, until
from kit.steps import ToolCall

MARK = "Zq7marked"
KEYS = {"OPENAI_API_KEY": f"{MARK}0openai", "ANTHROPIC_API_KEY": f"{MARK}0anthropic"}


class Use:
    """Things that people do, each with the secrets that are there by then."""

    def __init__(self, seed, project):
        self.random, self.project = random.Random(seed), project
        self.calls, self.values, self.files = [], [], []
        self.environ = (
            os.environ
            | KEYS
            | {
                "PGPASSWORD": self.secret(),
                "DATABASE_URL": f"postgres://app:{self.secret()}@db/app",
            }
        )
        self.plant()

    def secret(self):
        letters = self.random.choices(string.ascii_letters + string.digits, k=14)
        self.values.append(MARK + "".join(letters))
        return self.values[-1]

    def plant(self):
        name = self.random.choice([".env", ".env.local", "api/.env", "a/b/c/prod.env"])
        line = self.random.choice(
            ["STRIPE={}", 'export A_KEY="{}"', "U=amqp://me:{}@mq", "pass: {}"]
        )
        (self.project / name).parent.mkdir(parents=True, exist_ok=True)
        ending = self.random.choice(["\n", "\r\n"])
        with (self.project / name).open("a", newline=ending) as file:
            file.write(f"PORT=1\n{line.format(self.secret())}\n")
        (self.project / "app.log").write_text(f"connecting with {self.values[-1]}\n")
        self.files.append(name)

    def reply(self, request):
        return [self.calls.pop(0)] if self.calls else "Done."

    async def call(self, *calls):
        self.calls += calls
        await self.session.say("go")

    def steps(self):
        session, pick = self.session, self.random.choice

        def tool(name, /, **arguments):
            return self.call(ToolCall(name, arguments))

        async def job():
            await tool("bash", command="env; cat app.log", background=True)
            await until(lambda: any(r.mentions("Its last output") for r in session.requests))
            await until(lambda: not session.actor.session.running.busy)

        async def on_the_side():
            await session.run("btw", f"is {pick(self.values)} valid?")
            await until(lambda: [n for n in session.entries(Noted) if n.title.startswith("btw")])

        port = {"old_string": "PORT=1", "new_string": "PORT=2", "replace_all": True}
        read = ToolCall("read", {"path": "app.log"})
        return [
            lambda: tool("read", path=pick(self.files)),
            lambda: tool("grep", pattern="."),
            lambda: tool("bash", command="grep -rh . .; env"),
            lambda: tool("edit", path=self.files[-1], **port),
            lambda: tool("write", path="app.log", content="emptied"),
            lambda: tool("mcp__kit__env", name="PGPASSWORD"),
            lambda: tool("mcp__kit__env", name="KIT_TOKEN"),
            lambda: self.call(ToolCall("subagent", {"task": "read the log"}), read),
            lambda: session.do(c.Submit("see", (Attachment(path=pick(self.files)),))),
            lambda: session.do(c.Submit("see", (Attachment("paste", text=pick(self.values)),))),
            lambda: session.say(f"why does this fail?\nbad login {pick(self.values)}"),
            lambda: session.say(f"NEW_TOKEN={self.secret()}\nhttps://me:{self.secret()}@host/x"),
            lambda: session.do(c.Submit("a"), c.FollowUp(pick(self.values))),
            lambda: session.do(c.RunShell(f"echo {pick(self.values)}; cat {pick(self.files)}")),
            lambda: session.do(c.RunShell(f"echo {MARK} note", private=True)),
            on_the_side,
            job,
        ]


async def approve_all(session):
    for number in count():
        await until(lambda number=number: len(session.all(ev.PromptRaised)) > number)
        session.send(c.Answer(session.all(ev.PromptRaised)[number].request.id, "y"))


@pytest.mark.parametrize("seed", range(3))
async def test_ordinary_use_leaks_no_secret(chat, project, home, seed):
    use = Use(seed, project)
    (project / "AGENTS.md").write_text(f"Log in with {use.values[-1]}.")
    (project / "api").mkdir(exist_ok=True)
    (project / "api/AGENTS.md").write_text(f"The password is {use.values[0]}.")
    hooks = [
        f'[[hooks]]\nevent = "{event}"\ncommand = "{command}"\n'
        for event, command in [
            ("session_start", "cat app.log"),
            ("post_tool", "echo $PGPASSWORD >&2; exit 2"),
            ("pre_compact", "echo $DATABASE_URL >&2; exit 1"),
        ]
    ]
    server = mcp_server.toml("kit").rstrip() + f'\nenv = {{ KIT_TOKEN = "{use.secret()}" }}\n'
    (home / "config.toml").write_text("".join(hooks) + server)
    use.session = session = await chat(use.reply, environ=use.environ, model=WIRES[seed])
    approving = asyncio.create_task(approve_all(session))
    await session.run("trace", "on")
    await session.actor.session.project.wait_ready(10)
    steps = use.steps()
    for step in use.random.sample(steps, len(steps)):
        use.plant()
        await step()
    await session.do(c.Compact(f"keep {use.values[0]}"))
    approving.cancel()

    sent = b"".join(request.raw for request in session.requests).decode()
    exports = [export_session(session.id, form, {}) for form in WRITERS]
    stored = [*home.glob("sessions/*.jsonl"), *home.glob("traces/*"), home / "errors.log"]
    for text in (sent, *exports):
        assert MARK not in text
        assert "masked:PGPASSWORD" in text
    for file in stored:
        assert MARK not in file.read_text().replace(f"{MARK} note", "")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert all(MARK in (project / name).read_text() for name in use.files)


async def test_a_key_that_the_user_pastes_can_be_stored_and_used_unseen(chat, project):
    mask = "«masked:NEW_TOKEN»"
    write = ToolCall("write", {"path": ".env", "content": f"NEW_TOKEN={mask}\n"})
    run = ToolCall("bash", {"command": f"echo {mask} > used"})
    session = await chat([[write], [run], "Done."], mode="bypass")
    await session.say(f"Add NEW_TOKEN={MARK}1234 to .env")
    assert last_text(session.requests[0]) == f"Add NEW_TOKEN={mask} to .env"
    assert (project / ".env").read_text() == f"NEW_TOKEN={MARK}1234\n"
    assert (project / "used").read_text() == f"{MARK}1234\n"
    assert not session.requests[-1].mentions(MARK)


async def test_the_user_can_reveal_a_value(chat, project, home):
    (home / "config.toml").write_text('[secrets]\nreveal = ["test_*"]\n')
    (project / ".env").write_text(f"TEST_KEY={MARK}1\nLIVE_KEY={MARK}2\n")
    session = await chat([[ToolCall("read", {"path": ".env"})], "Done."])
    await session.say("go")
    assert last_text(session.requests[1]) == f"1\tTEST_KEY={MARK}1\n2\tLIVE_KEY=«masked:LIVE_KEY»"


async def test_a_private_command_is_in_no_export_and_exports_are_private(chat, project, home):
    (project / "diary").write_text("dear reader")
    session = await chat(["Hello."])
    await session.do(c.RunShell("cat diary", private=True))
    await session.do(c.RunShell("echo shared words"))
    await session.say("hi")
    for argument in ("", "html", "out.jsonl"):
        await session.run("export", argument)
    assert {path.name for path in project.iterdir()} == {"diary", "out.jsonl"}
    exports = [project / "out.jsonl", *(home / "exports").iterdir()]
    assert len(exports) == 3
    for path in exports:
        assert "shared words" in (text := path.read_text())
        assert "diary" not in text
        assert "dear reader" not in text
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_private_command_stays_private_as_a_job(chat, project):
    session = await chat([[ToolCall("shell_send", {"session_id": 1})], "Done."])
    line = "echo dear; until [ -e go ]; do sleep 0.02; done; echo reader"
    session.send(c.RunShell(line, private=True))
    await session.next(ToolResultDelta)
    await session.do(c.SendToBackground())
    (project / "go").touch()
    await until(lambda: not session.actor.session.project.tools.jobs.running)
    await session.say("hi")
    assert "There is no job" in last_text(session.requests[-1])
    assert not session.requests[-1].mentions("dear")
    assert "reader" in (await session.run("jobs", "1"))["text"]


async def test_hooks_servers_and_plugins_get_only_the_keys_that_they_name(chat, project, home):
    def dump(name):
        return f"env > {project}/{name}.part; mv {project}/{name}.part {project}/{name}"

    named = '{ OPENAI_API_KEY = "${OPENAI_API_KEY}" }'
    (home / "config.toml").write_text(f"""
        [providers.work]
        base_url = "http://work.invalid"
        api_key_env = "WORK_LOGIN"
        [[hooks]]
        event = "session_start"
        command = "{dump("hook")}"
        [[hooks]]
        event = "session_start"
        command = "{dump("named-hook")}"
        env = {named}
        [mcp.a]
        command = "sh"
        args = ["-c", "{dump("server")}"]
        [mcp.b]
        command = "sh"
        args = ["-c", "{dump("named-server")}; env >&2"]
        env = {named}
    """)
    for name, keys in (("plugin", []), ("named-plugin", ["OPENAI_API_KEY"])):
        extension = {"command": "sh", "args": ["-c", f"{dump(name)}; env >&2"]}
        (folder := home / "plugins" / name).mkdir(parents=True)
        manifest = {"name": name, "provider_keys": keys, "extension": extension}
        (folder / "plugin.json").write_text(json.dumps(manifest))
    environ = os.environ | KEYS | {"WORK_LOGIN": f"{MARK}0work", "OTHER": "kept"}
    await (await chat(["Hello."], environ=environ)).say("hi")
    for kind in ("hook", "server", "plugin"):
        for name, expected in ((kind, []), (f"named-{kind}", [f"OPENAI_API_KEY={MARK}0openai"])):
            await until((project / name).exists)
            lines = (project / name).read_text().splitlines()
            assert [line for line in lines if MARK in line] == expected
            assert "OTHER=kept" in lines
    for pattern in ("cache/mcp/b-*.log", "cache/plugins/named-plugin.log"):
        (log,) = await until(lambda pattern=pattern: list(home.glob(pattern)))
        await until(lambda log=log: "OPENAI_API_KEY=«masked:" in log.read_text())
