"""Any sequence of commands and restarts keeps the log, the requests and the messages right."""

import asyncio
import os
import shutil
from collections import Counter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from engine import paths
from engine.config.schema import Config
from engine.log.codec import decode_entry
from engine.log.replay import Lineage
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.items import UserItem
from engine.providers.model import Request
from engine.providers.registry import open_model
from engine.session.history import context
from kit.sessions import WIRES, Driver, summarising, until
from kit.steps import HttpError, Reasoning, Stall, Text, ToolCall

QUESTION = {"header": "H", "prompt": "?", "options": [{"label": "A"}, {"label": "B"}]}
REPLIES = {
    "text": lambda: [Reasoning("Hm."), Text("Some words. " * 20)],
    "stall": lambda: [Text("Partly"), Stall(60)],
    "ask": lambda: [
        ToolCall("glob", {"pattern": "*"}),
        ToolCall("write", {"path": "f", "content": "x"}),
    ],
    "question": lambda: [Text("Well,"), ToolCall("ask_user", QUESTION)],
    "error": lambda: [HttpError(400, "no")],
}
replies = st.sampled_from(sorted(REPLIES))


class Machine(RuleBasedStateMachine):
    def __init__(self, server, judge, project):
        super().__init__()
        shutil.rmtree(paths.sessions_dir(), ignore_errors=True)
        self.run = (runner := asyncio.Runner()).run
        self.runner, self.server, self.project = runner, server, project
        self.judges = [open_model(name, Config(), os.environ, judge.url) for name in WIRES]
        self.script, self.stalled, self.judged = [], None, None
        server.script = self.reply
        self.numbers, self.sent, self.returned = count(), [], Counter()
        self.session = self.run(Driver(server, cwd=project).start())

    def reply(self, request):
        if summarising(request):
            return "A summary."
        kind = self.script.pop(0) if self.script else "text"
        self.stalled = request if kind == "stall" else None
        return REPLIES[kind]()

    def do(self, *commands, returns=True):
        self.run(self.session.settle(*commands))
        self.collect(returns)

    def collect(self, returns=True):
        for event in self.session.events:
            if isinstance(event, ev.Refusal | ev.Dequeued) and event.text and returns:
                self.returned.update(event.text.split())
            assert "unexpected error" not in str(event)
        self.session.events.clear()

    def at_rest(self):
        inner = self.session.actor.session
        stalled = self.stalled and not self.stalled.done.is_set() and inner.streamed.live.blocks()
        return not inner.running.busy or inner.state.prompts or stalled

    @rule(kind=st.sampled_from([c.Submit, c.Steer, c.FollowUp]), reply=replies, wait=st.booleans())
    def send(self, kind, reply, wait):
        self.script.append(reply)
        self.sent.append(text := f"message-{next(self.numbers)}")
        self.do(kind(text))
        if wait:
            self.wait()

    @rule()
    def wait(self):
        self.run(until(self.at_rest))
        self.do()

    @rule(command=st.sampled_from([c.Cancel(), c.Compact(), c.Continue(), c.Fork()]))
    def command(self, command):
        self.do(command)

    @rule(value=st.sampled_from(["y", "n", None]))
    def answer(self, value):
        self.wait()
        self.do(*(c.Answer(prompt_id, value) for prompt_id in self.session.state.prompts))

    @rule(
        pick=st.integers(0, 20), after=st.booleans(), files=st.booleans(), summarise=st.booleans()
    )
    def rewind(self, pick, after, files, summarise):
        self.do(c.Cancel())
        if points := self.run(self.session.query(q.TreeQuery())):
            latest = self.run(self.session.query(q.TreeQuery(last=2)))
            whole = [point for point in points if point["current"]][-2:]
            assert [p | {"parent_id": 0} for p in latest] == [p | {"parent_id": 0} for p in whole]
            entry_id = points[pick % len(points)]["entry_id"]
            self.do(c.Rewind(entry_id, after, files=files, summarise=summarise), returns=False)

    @rule(killed=st.booleans(), model=st.sampled_from(WIRES))
    def restart(self, killed, model):
        self.do(c.Save())
        self.run(self.session.crash() if killed else self.session.end())
        self.collect(returns=not killed)
        again = self.session.id if self.session.actor.session.log.path.exists() else None
        self.session = self.run(
            Driver(self.server, cwd=self.project, resume=again, model=model).start()
        )

    @invariant()
    def live_state_equals_replayed_state(self):
        if self.session.actor.session.log.on_disk:
            assert Lineage(self.session.id).replay() == self.session.state

    @invariant()
    def every_message_is_in_exactly_one_place(self):
        self.do()
        places = Counter(self.returned)
        for path in paths.sessions_dir().glob("*.jsonl"):
            places.update(each.text for each in Lineage(path.stem).replay().queue)
            for entry in map(decode_entry, path.read_bytes().splitlines()):
                if isinstance(added := entry.payload, e.ItemAdded) and not added.copy_of:
                    places[getattr(added.item, "text", "")] += 1
        assert {text: places[text] for text in self.sent} == dict.fromkeys(self.sent, 1)

    @invariant()
    def requests_are_valid_on_all_three_wires(self):
        inner = self.session.actor.session
        items = [*context.request_items(inner), UserItem("And now?")]
        tools = context.tool_specs(inner)
        if (items, tools) != self.judged:
            self.judged = items, tools
            for model in self.judges:
                self.run(model.complete(Request(items, tools), lambda _: None))
        assert not [request.problems for request in self.server.requests if request.problems]
        self.do()

    def teardown(self):
        self.run(self.session.end())
        for model in self.judges:
            self.run(model.aclose())
        self.runner.close()
        self.server.requests.clear()


def test_any_sequence_of_commands_and_restarts(serve, project):
    server, judge = serve([]), serve(lambda _: "Valid.")
    examples = settings(max_examples=settings.default.max_examples // 4, stateful_step_count=25)
    run_state_machine_as_test(lambda: Machine(server, judge, project), settings=examples)
