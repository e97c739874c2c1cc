"""Each command of the protocol, in each state."""

import asyncio
import shutil
from itertools import count
from pathlib import Path
from typing import get_args

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol import stream
from engine.protocol.base import tag_of
from engine.protocol.items import UserItem
from engine.protocol.loop import LoopOptions
from engine.protocol.review import Comment
from engine.protocol.views import ClientMeta
from kit.sessions import as_host, last_text, summarising, until
from kit.steps import Stall, Text, ToolCall

STATES = ("idle", "streaming", "waiting", "compacting", "parked")
IDS = count(1000)
GREEN = Path(__file__).parents[3] / "examples" / "plugins" / "green"

# For each state: the events that follow, in order, then after `>` the state that results.
# No other event of WATCHED may come. `live` is the lifecycle event of a wake.
MESSAGE = ("turn_started > streaming", "steered > streaming", "steered > waiting",
           "steered > compacting", "live turn_started > streaming")  # fmt: skip
READS = ("query_result > idle", "query_result > streaming", "query_result > waiting",
         "query_result > compacting", "live query_result > idle")  # fmt: skip
NOTHING = ("> idle", "> streaming", "> waiting", "> compacting", "> parked")


def everywhere(events, parked):
    return (*(f"{events} > {state}" for state in STATES[:4]), parked)


QUIET, REFUSED = everywhere("", "live > idle"), everywhere("refused", "live refused > idle")


def stops_first(events, then, parked):
    firsts = ("", "aborted", "prompt_resolved aborted", "compaction_cancelled")
    return (*(f"{first} {events} > {then}" for first in firsts), parked)


def only_when_idle(events, then, declined):
    return (f"{events} > {then}", *everywhere(declined, "")[1:4], f"live {events} > {then}")


TABLE = {
    "submit": (c.Submit("STALL"), MESSAGE),
    "steer": (c.Steer("STALL"), MESSAGE),
    "cancel": (c.Cancel(), stops_first("idle", "idle", "> parked")),
    "answer": (
        lambda scene: c.Answer(scene.prompt_id, "n: STALL"),
        ("> idle", "> streaming", "prompt_resolved > streaming", "> compacting", "> parked"),
    ),
    "set": (
        c.Set(1, s.ApiRetries(1)),
        everywhere("setting_changed", "live setting_changed > idle"),
    ),
    "compact": (c.Compact(), only_when_idle("compaction_started", "compacting", "system_notice")),
    "new_session": (c.NewSession(), stops_first("cleared", "idle", "live cleared > idle")),
    "save": (c.Save(), NOTHING),
    "query": (c.Query(1, q.MessagesQuery()), READS),
    "attach": (
        c.Attach(ClientMeta("test")),
        everywhere("client_joined", "live > idle"),
    ),
    "detach": (c.Detach(), everywhere("client_left input_owner_changed", "> parked")),
    "end": (c.End(), stops_first("ended", "ended", "ended > ended")),
    "resync": (c.Resync(), everywhere("attached", "> parked")),
    "engine_command": (c.EngineCommand(1, "context"), READS),
    "submit_prepared": (
        c.SubmitPrepared((UserItem("a"),), "STALL"),
        only_when_idle("turn_started", "streaming", "system_notice"),
    ),
    "plugin_command": (c.PluginCommand(1, "green", "cover", "x"), READS),
    "resume": (
        lambda scene: c.Resume(1, scene.other),
        only_when_idle("resumed", "idle", "query_result"),
    ),
    "checkpoint": (
        c.Checkpoint(),
        (
            "system_notice query_result > idle",
            *stops_first("idle system_notice query_result", "idle", "query_result > parked")[1:],
        ),
    ),
    "keep_warm": (c.KeepWarm(True), everywhere("system_notice", "live system_notice > idle")),
    "park": (
        c.Park(),
        (
            "parking parked > parked",
            "> streaming",
            "parking parked > parked",
            "> compacting",
            "> parked",
        ),
    ),
    "host_event": (
        c.HostEvent(c.ExtensionNotice("x", "progress")),
        everywhere("extension_notification", "> parked"),
    ),
    "driver_start": (
        c.DriverStart("green", "fix"),
        only_when_idle("driver_armed", "idle", "system_notice"),
    ),
    "follow_up": (c.FollowUp("STALL"), only_when_idle("turn_started", "streaming", "")),
    "prompt": (c.Prompt("STALL"), only_when_idle("turn_started", "streaming", "")),
    "outside_event": (c.OutsideEvent("STALL"), only_when_idle("turn_started", "streaming", "")),
    "interject": (
        c.Interject("a"),
        ("> idle", "steered > streaming", "steered > waiting", "> compacting", "live > idle"),
    ),
    "edit_queued": (c.EditQueued("gone", "a"), REFUSED),
    "drop_queued": (c.DropQueued("gone"), REFUSED),
    "buffer_text": (c.BufferText("a.py"), NOTHING),
    "steer_now": (c.SteerNow(), QUIET),
    "set_draft": (c.SetDraft("a"), QUIET),
    "set_mode": (c.SetMode("edit"), QUIET),
    "set_todos": (c.SetTodos(()), QUIET),
    "rename": (c.Rename("a"), QUIET),
    "continue": (c.Continue(), REFUSED),
    "retry": (c.Retry(), only_when_idle("turn_started idle", "idle", "refused")),
    "run_shell": (
        c.RunShell("sleep 60"),
        ("> tools", *everywhere("", "live > tools")[1:]),
    ),
    "send_to_background": (c.SendToBackground(), REFUSED),
    "rewind": (lambda scene: c.Rewind(scene.point), only_when_idle("idle", "idle", "refused")),
    "undo_rewind": (
        c.UndoRewind(),
        ("idle refused > idle", *REFUSED[1:4], "live idle refused > idle"),
    ),
    "set_comment": (c.SetComment(Comment("1", "a", "")), QUIET),
    "send_comments": (c.SendComments(), REFUSED),
    "mark_seen": (c.MarkSeen("a", ":"), QUIET),
    "revert": (c.Revert("turn", "a", ":"), REFUSED),
    "undo_revert": (c.UndoRevert(), REFUSED),
    "fork": (c.Fork(), only_when_idle("resumed", "idle", "refused")),
    "start_loop": (
        c.StartLoop(LoopOptions(objective="STALL")),
        only_when_idle("turn_started", "streaming", "refused"),
    ),
    "continue_loop": (c.ContinueLoop(), REFUSED),
    "choose_hat": (c.ChooseHat("a"), REFUSED),
    "roll_back_iteration": (c.RollBackIteration(1), REFUSED),
    "hand_over": (
        c.HandOver(),
        ("ended > ended", "> streaming", "ended > ended", "> compacting", "ended > ended"),
    ),
}
WATCHED = {
    word for _, row in TABLE.values() for cell in row for word in cell.partition(">")[0].split()
} | {"refused"}


def script(request):
    text = last_text(request)
    if summarising(request) or "STALL" in text or "test" in text.lower():
        return [Text("Partly"), Stall(60)]
    return [ToolCall("bash", {"command": "touch x"})] if text == "ASK" else "A reply. " * 200


class Scene:
    """A session in some state, seen by the host."""

    prompt_id = "unknown"

    async def reach(self, chat, state):
        self.session = await chat(script)
        session, self.heard, self.done = self.session, [], set()
        self.barriers = set()
        self.actor, self.host = session.actor, as_host(session.actor)
        self.listening = asyncio.create_task(self.listen())
        await session.say("hello")
        self.point = (await session.query(q.TreeQuery()))[0]["entry_id"]
        if state == "streaming":
            session.send(c.Submit("STALL"))
            await session.next(stream.Text)
        elif state == "waiting":
            session.send(c.Submit("ASK"))
            self.prompt_id = (await session.next(ev.PromptRaised)).request.id
        elif state == "compacting":
            session.send(c.Compact())
        elif state == "parked":
            session.send(c.Detach())
            self.host.send(c.Park())
        await self.settle()
        assert self.state == state

    async def listen(self):
        async for envelope in self.host:
            event = envelope.event
            if isinstance(event, ev.CommandDone | ev.Refusal) and event.id in self.barriers:
                self.done.add(event.id)
                continue
            self.heard.append(getattr(event, "lifecycle", None) or tag_of(event))

    async def settle(self):
        if not self.actor.ended:
            self.barriers.add(id := next(IDS))
            self.host.send(c.Save(id=id))
            await until(lambda: id in self.done or self.listening.done())
        await asyncio.sleep(0)

    @property
    def state(self):
        status = self.actor.status()
        return (
            "ended"
            if self.actor.ended
            else "parked"
            if status.lifecycle == "parked"
            else status.activity
        )


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("name", [kind.__struct_config__.tag for kind in get_args(c.Command)])
async def test_command_in_state(chat, home, project, name, state):
    if name in ("plugin_command", "driver_start"):
        shutil.copytree(GREEN, home / "plugins" / "green")
        (project / "Makefile").write_text("test:\n\tfalse\n")
    scene = Scene()
    if name == "resume":
        await (other := await chat(script)).say("elsewhere")
        await other.end()
        scene.other = other.id
    await scene.reach(chat, state)
    command, row = TABLE[name]
    command = command(scene) if callable(command) else command
    expected, _, result = (part.split() for part in row[STATES.index(state)].partition(">"))
    assert tag_of(command) == name
    if name == "park":
        scene.session.send(c.Detach())
        await scene.settle()
    scene.heard.clear()
    scene.session.events.clear()
    by_host = state == "parked" or name in ("park", "host_event")
    (scene.actor.connect() if name == "attach" else scene.host if by_host else scene.session).send(
        command
    )
    await scene.settle()

    def heard():
        private = [tag_of(event) for event in scene.session.all(ev.Attached)]
        return [tag for tag in private + scene.heard if tag in WATCHED]

    await until(lambda: set(expected) <= set(heard()))
    chatty = name == "driver_start" and "driver_armed" in expected
    assert [tag for tag in heard() if not (chatty and tag == "system_notice")] == expected
    assert [scene.state] == result
    scene.host.send(c.End())
    await scene.listening
