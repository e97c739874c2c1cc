"""Whatever a server sends, the turn ends well, and the user gets one notice at most."""

import asyncio
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from engine.config.permissions import PermissionsConfig
from engine.config.sandbox import SandboxConfig
from engine.config.schema import LanguageServerConfig
from engine.extensions.lsp import connection, dialogue, server
from engine.extensions.lsp.dialogue import Error
from engine.extensions.lsp.finding import Found
from engine.extensions.lsp.ledger import Blame, Ledger
from engine.extensions.lsp.servers import LanguageServers, Use
from engine.extensions.lsp.tool import CodeLookup
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.snapshots.trail import Before
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import RunOptions
from kit.language_server import answers, frame

MANNERS = st.sampled_from(["pull", "push", "unversioned", "registers", "tsserver"])
KEYS = "id method params result error code message uri range start line items name children body"
ODD = [
    "",
    "\0",
    "\ud83d",
    "file://[",
    "file:///%00",
    "file:///\ud83d",
    "\x1b[2J",
    -1,
    2**70,
    -32801,
]
ODD += ["experimental/serverStatus", "workspace/configuration", "client/unregisterCapability"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 9) | st.floats() | st.sampled_from(ODD),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=6,
)
GARBAGE = st.binary(min_size=1, max_size=40) | st.sampled_from(
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Content-Length: -1\r\n\r\n",
        b"Content-Length: 0\r\n\r\n",
        b"Content-Length: 100000\r\n\r\n" + b"[" * 100_000,
        b"Content-Length: 5000\r\n\r\n" + b"1" * 5000,
        b"x" * 2000,
    ]
)
PLACES = st.integers(0, 400)
HARMS = (
    st.tuples(st.just("value"), PLACES, VALUES)
    | st.tuples(st.sampled_from(["insert", "overwrite"]), PLACES, GARBAGE)
    | st.tuples(st.sampled_from(["cut", "twice", "exit"]), PLACES, st.none())
)


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


class Child:
    """The mock server in this process, so that an example costs no start."""

    def __init__(self, feed, manner, harms, piece):
        self._feed, self._manner, self._harms, self._piece = feed, manner, harms, piece
        self._texts, self._sent, self._exited = {}, 0, asyncio.Event()

    async def start(self, *_):
        pass

    async def stop(self):
        self._exited.set()

    async def wait(self):
        await self._exited.wait()
        return 1

    def write(self, data):
        for answer in answers(
            self._manner, json.loads(data.partition(b"\r\n\r\n")[2]), self._texts
        ):
            data, self._sent = (
                self._harmed(answer, *self._harms.get(self._sent, [None] * 3)),
                self._sent + 1,
            )
            for at in range(0, len(data), self._piece):
                asyncio.get_running_loop().call_soon(self._deliver, data[at : at + self._piece])

    def _deliver(self, data):
        if not self._exited.is_set():
            self._feed(data)

    def _harmed(self, answer, harm, place, what):
        if harm == "value":
            parent, key = (found := list(slots(answer)))[place % len(found)]
            parent[key] = what
        data = frame(answer)
        at = (place or 0) % len(data)
        if harm == "exit":
            self._exited.set()
        if harm in ("insert", "overwrite"):
            return data[:at] + what + data[at + len(what) * (harm == "overwrite") :]
        return {"cut": data[:at], "twice": data * 2}.get(harm, data)


class Changed:
    """Stands in for the snapshots: a call has changed this one file."""

    slow_to_survey = False

    def __init__(self, path):
        self._path = path

    async def before(self, ids, *_):
        return {self._path: Before(ids[0], True, b"BAD old\n")}

    async def stirred(self):
        return {}


async def edit_and_look_up(folder, manner, harms, piece=4096):
    """Gives the errors, the tool's result and the notices."""
    notices, faults, path = [], [], folder / "a.x"
    asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context))
    path.write_text("BAD old\nBAD a.x\n")
    tools = Toolbox(folder, os.environ, PermissionsConfig(), sandbox=SandboxConfig(enabled=False))
    servers = LanguageServers(tools, lambda: Changed(path), lambda: True, notices.append)
    servers.configure([Found("mock", ("mock",), (".x",), LanguageServerConfig(wait=60), True)])
    tools.registry.add(CodeLookup(servers, tools.withholds))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            server, "PipedChild", lambda feed, *_, **__: Child(feed, manner, harms, piece)
        )
        patch.setattr(connection, "ANSWER_SECONDS", 0.03 if harms else 30)
        for name in ("QUIET_SECONDS", "PUSH_SECONDS", "_OPTIONAL_PUSH_SECONDS", "ANSWER_SECONDS"):
            patch.setattr(dialogue, name, 0.001 if harms or name == "QUIET_SECONDS" else 30)
        await servers.check(Use("session", changes={"record": "call"}))
        errors = [entry.message for _, entry in servers.take("session")]
        call = ToolUseBlock(
            "1", "code_lookup", {"find": "references", "path": "a.x", "name": "old"}
        )
        result = (await tools.run(call, RunOptions(Settings(), print))).result
        await servers.aclose()
    assert not faults and asyncio.all_tasks() == {asyncio.current_task()}
    return errors, result, notices


def run(*args):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(edit_and_look_up(Path(folder).resolve(), *args))


@given(MANNERS, st.integers(1, 200))
def test_messages_may_be_split_anywhere(manner, piece):
    errors, result, notices = run(manner, {}, piece)
    assert (errors, result.is_error, notices) == (["BAD a.x"], False, [])


@given(MANNERS, st.dictionaries(st.integers(0, 8), HARMS, min_size=1, max_size=3))
@example("tsserver", {2: ("value", 1, {}), 3: ("value", 0, None)})
def test_garbage_and_mutated_messages_cost_one_notice(manner, harms):
    _, result, notices = run(manner, harms)
    declined = sum("could not check" in text for text in notices)  # It goes on after that.
    assert declined <= 1 and len(notices) - declined <= 1
    for text in (*notices, result.content):
        assert "unexpected error" not in text and "The call failed" not in text
        assert text.replace("\n", "").isprintable()
    assert all(text.startswith("The language server mock ") for text in notices)


LINES = st.lists(st.sampled_from(["fine", "BAD a", "BAD b", "  BAD a"]), max_size=8)


@given(LINES, LINES)
def test_an_error_is_new_only_if_there_are_more_of_its_kind(before, after):
    ledger, path = Ledger(), Path("a.x")
    for lines, blame in ((before, None), (after, Blame("session", {path: "call"}, frozenset()))):
        errors = [Error(at, line.strip()) for at, line in enumerate(lines) if "BAD" in line]
        ledger.update({path: "\n".join(lines)}, {path: errors}, blame)
    assert ledger.take("another session") == []
    new = ledger.take("session")
    for kind in ("BAD a", "BAD b"):
        was, now = (sum(kind in line for line in lines) for lines in (before, after))
        assert sum(entry.message == kind for entry in new) == max(now - was, 0)
    assert all(entry.message in after[entry.line] for entry in new)
    assert ledger.take("session") == []
