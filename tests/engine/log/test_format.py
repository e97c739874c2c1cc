"""The logs in tests/logs must open in every later release. Add to them; never edit them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from engine.log import files
from engine.log.codec import decode_entry
from engine.log.replay import Lineage
from engine.log.store import SessionLog
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.items import Usage, UserItem

LOGS = Path(__file__).parents[2] / "logs" / "v1"


@pytest.fixture(autouse=True)
def sessions(home):
    return shutil.copytree(LOGS, home / "sessions")


def labels(state):
    return " ".join(
        item.results[0].content if hasattr(item, "results") else getattr(item, "text", "?")
        for item in state.history.items
        if not getattr(item, "told", None)
    )


def rewrite(name, change):
    path = files.log_path(name)
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    change(entries)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


@pytest.mark.parametrize(
    ("through", "expected"),
    [
        (10, "S U1 A1 T1 A2 U2 A3"),
        (11, "S D1 U2 A3"),
        (13, "S D1 U2 A3 U3 A4"),
        (14, "S D2 U3 A4"),
        (16, "S D2 U3 A4 U4 A5"),
        (18, "S D2 U3 A4"),
        (19, "S D2 U3 A4 L"),
    ],
)
def test_the_projection_after_each_entry(through, expected):
    assert labels(Lineage("all-kinds").replay(f"all-kinds-{through}")) == expected


@pytest.mark.parametrize("query", ["all-kinds", "ALL-k", "worked example"])
@pytest.mark.parametrize("saved", [str, lambda t: "\ufeff" + t.replace("\n", "\r\n\r\n").rstrip()])
async def test_a_log_written_by_hand_opens_and_goes_on(chat, query, saved):
    path = files.log_path("all-kinds")
    path.write_bytes(original := saved(path.read_text()).encode())
    session = await chat(["Next."], resume=query)
    await session.say("more")
    state = session.state
    assert (state.name, state.mode, state.todos[0].content) == ("Worked example", "edit", "Ship")
    assert labels(Lineage("all-kinds").replay()) == "S D2 U3 A4 L more Next."
    assert [each.text for each in session.all(ev.SystemNotice)] == [
        "Session all-kinds: Skipped 1 entry of unknown kind (hologram) in all-kinds.jsonl."
    ]
    assert path.read_bytes().startswith(original)


async def test_a_fork_replays_its_parent_through_the_pinned_tip(chat):
    session = await chat(["Next."], resume="fork", model="anthropic/fake-model")
    assert labels(session.state) == "S U1 A1 T1 A2 F1 ? F2"
    assert session.state.usage == Usage()
    await session.say("more")
    assert session.items[-1].text == "Next."


async def test_an_open_ask_is_raised_again_and_finishes_its_call(chat, project):
    session = await chat(["Made."], resume="open-ask")
    assert session.snapshot.pending_prompts[0].prompt == "Write made.txt"
    await session.do(c.Answer("a1", "y"))
    assert (project / "made.txt").read_text() == "hi"


async def test_an_ask_that_names_no_call_only_warns(chat):
    rewrite("open-ask", lambda entries: entries[-1]["payload"].pop("tool_use_id"))
    session = await chat([], resume="open-ask")
    assert "Write made.txt" in (await session.next(ev.SystemNotice)).text
    assert not session.snapshot.pending_prompts and session.items[2].results[0].is_error


@pytest.mark.parametrize(
    ("name", "change", "warning", "left"),
    [
        ("fork", {"parent_session_id": "gone"}, "gone is missing", "F1 ? F2"),
        ("fork", {"parent_session_id": "fork"}, "cycle", "F1 ? F2"),
        ("all-kinds", {"parent_session_id": "fork"}, "cycle", "S U1 A1 T1 A2 F1 ? F2"),
    ],
)
def test_broken_ancestry_loads_what_there_is(name, change, warning, left):
    rewrite(name, lambda entries: entries[0]["payload"]["header"].update(change))
    lineage = Lineage("fork")
    assert labels(lineage.replay()) == left and warning in lineage.warnings[0]


def test_a_broken_chain_is_named():
    rewrite("open-ask", lambda entries: entries[2].update(parent_id="elsewhere"))
    lineage = Lineage("open-ask")
    assert len(lineage.replay().history.items) == 2 and "line 3" in lineage.warnings[0]


def test_compaction_indices_are_clamped():
    rewrite("all-kinds", lambda entries: entries[11]["payload"].update(prefix_end=6, kept_from=2))
    assert labels(Lineage("all-kinds").replay("all-kinds-11")) == "S U1 A1 T1 A2 U2 D1 A3"


async def test_a_newer_format_opens_read_only(chat):
    rewrite("open-ask", lambda entries: entries[0]["payload"]["header"].update(format_version=2))
    before = files.log_path("open-ask").read_bytes()
    session = await chat([], resume="open-ask")
    session.send(c.Submit("mine"))
    refusal = await session.next(ev.Refusal)
    await session.end()
    assert session.snapshot.meta.read_only and "Upgrade" in refusal.reason
    assert files.log_path("open-ask").read_bytes() == before


def test_every_kind_is_in_a_sample_and_in_the_manual():
    kinds = {kind.__struct_config__.tag for kind in e.Payload.__args__}
    lines = [line for path in LOGS.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    assert {tag_of(decode_entry(line).payload) for line in lines} == kinds
    manual = (LOGS.parents[2] / "docs/reference/log-format.md").read_text()
    assert {kind for kind in kinds if f"| `{kind}`" not in manual} == {"unknown"}


def test_the_recorded_session_opens_whole():
    lineage = Lineage("recorded")
    state = lineage.replay()
    assert not lineage.warnings and state.name == "Recorded"
    assert [item.text for item in state.history.items if getattr(item, "typed", 0)] == ["ünï ✓"]


def test_a_real_log_opens_when_cut_at_any_byte():
    path = files.log_path("recorded")
    whole = path.read_bytes()
    ids = [json.loads(line)["id"] for line in whole.splitlines()]
    stride = 1 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 11
    for size in range(len(whole), -1, -1):
        near = whole[max(size - 4, 0) : size + 4]
        if size % stride and near.isascii() and b"\n" not in near:
            continue  # Away from line ends and wide characters, one cut is much like the next.
        os.truncate(path, size)
        log = SessionLog.open("recorded")
        complete = whole[: size + 1].count(b"\n")
        assert log.state.leaf == (ids[complete - 1] if complete else None)
        log.append(e.ItemAdded(UserItem("after the cut")))
        assert log.read(log.state.history.transcript[-1:])[0].payload.item.text == "after the cut"
        log.close()


async def test_a_session_goes_on_validly_from_the_end_or_middle_of_any_line(chat, serve):
    path, server = files.log_path("recorded"), serve(lambda _: "Fine.")
    lines = path.read_bytes().splitlines(keepends=True)
    for number, line in enumerate(lines):
        path.write_bytes(b"".join(lines[:number]) + line[: len(line) // 2])
        session = await chat(server, resume="recorded", model="anthropic/fake-model")
        await session.do(c.Cancel())
        await session.say("more")
        assert session.items[-1].text == "Fine."
        await session.end()
    assert not any(request.problems for request in server.requests)
