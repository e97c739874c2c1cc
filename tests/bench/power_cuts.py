"""Cut the power at every moment of a session, then open it, rewind its files and go on."""

import argparse
import asyncio
import contextlib
import math
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from unittest.mock import patch

from engine.errors import TillerError
from engine.log import files
from engine.log.replay import Lineage
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import stream
from engine.session.audience import Audience
from engine.tools.toolbox import Toolbox
from kit import folders
from kit.fake_model import FakeModel
from kit.power import Disk
from kit.sessions import Driver, summarising, until
from kit.steps import Stall, Text, ToolCall

LARGE = 3000  # bytes, beyond which a saved copy is a file here, and no row
REPOSITORY = f"""
git init -q; mkdir src; for name in a b c d e; do seq -f "$name %g" 300 > src/$name; done
{folders.COMMIT}; {folders.PACK}; seq 2000 > large; echo untracked > mine; ln -s mine link
"""
COMMAND = "sed -i s/b/B/ src/b; seq 500 >> src/c; rm large link; mv src/d moved; chmod +x mine"
PATCH = "*** Begin Patch\n*** Delete File: src/e\n*** Add File: docs/e\n+patched\n*** End Patch"
_SCRATCH = re.compile(r"\.tiller-|^src/sed")
_PROSE = " ".join(["Words that fill more than a sector."] * 20)


def _write(path, word):
    return ToolCall("write", {"path": path, "content": f"{word}\n" * 200})


def _bash(command):
    return ToolCall("bash", {"command": command})


def _replies():
    edit = ToolCall("edit", {"path": "src/a", "old_string": "a 299", "new_string": "edited"})
    return [
        [Text(_PROSE, 200), ToolCall("read", {"path": "src/a"}), edit, _write("new/in/f", "new")],
        "Wrote.",
        [_bash(COMMAND)],
        "Ran.",
        [ToolCall("subagent", {"task": "Make a file."})],
        [_write("child", "child")],
        "Made.",
        "It is made.",
        [Text(_PROSE, 200), Stall(60)],
        [_bash(f"apply_patch <<'EOF'\n{PATCH}\nEOF")],
        "Patched.",
        [_write("last", "last")],
        "Moved.",
    ]


@dataclass
class Record:
    """A session, and from which moment on it had promised what."""

    disk: Disk
    project: Path
    server: FakeModel
    id: str = ""
    entries: dict = field(default_factory=dict)  # that were shown, with their sessions
    messages: dict = field(default_factory=dict)
    drafts: list = field(default_factory=list)  # each with when it was sent, and acknowledged
    calls: dict = field(default_factory=dict)  # that had begun
    prompts: list = field(default_factory=list)  # each with the files before it
    stages: list = field(default_factory=list)  # each with the files before and after it
    ended: list = field(default_factory=list)  # the moment at which each was over

    def files(self):
        """A kill, too, can leave an empty folder or a scratch file: Tiller's or sed's."""
        found = folders.contents(self.project).items()
        return {n: each for n, each in found if each[0] is not True and not _SCRATCH.search(n)}

    def stage_at(self, moment):
        return next(
            each
            for each, end in zip(self.stages, [*self.ended[:-1], math.inf], strict=True)
            if moment < end
        )


class _User:
    def __init__(self, record):
        self.record, self._ids, self._owed = record, count(1 << 20), {}

    def hear(self, envelope):
        """At the instant at which it is published."""
        record, event = self.record, envelope.event
        match event:
            case ev.Stream(stream.MessageHistory(entries)):
                shown = ((envelope.session_id, entry.id) for entry in entries)
                record.entries = dict.fromkeys(shown, record.disk.look()) | record.entries
            case ev.CommandDone(id) if id in self._owed:
                self._owed.pop(id)(record.disk.look())
            case ev.Refusal():
                raise AssertionError(event)

    async def open(self, **launch):
        record = self.record
        self.session = await Driver(record.server, cwd=record.project, **launch).start()
        record.id = self.session.id

    async def send(self, kind, *args, **options):
        """Returns the moment of its acknowledgement."""
        moments = []
        self._owed[id := next(self._ids)] = moments.append
        self.session.send(kind(*args, **options, id=id))
        return (await until(lambda: moments))[0]

    async def say(self, kind=c.Submit):
        record, text = self.record, f"SAY{len(self.record.messages):03}"
        before = record.files()
        record.messages[text] = moment = await self.send(kind, text)
        if kind is c.Submit:
            entry = self.session.state.history
            (id,) = (o.id for o, i in zip(entry.origins, entry.items, strict=True) if _is(i, text))
            record.prompts.append((moment, id, before))

    async def draft(self, text):
        sent = self.record.disk.look()
        self.record.drafts.append((sent, await self.send(c.SetDraft, text), text))

    async def allow(self, asks=1):
        for _ in range(asks):
            await self.send(c.Answer, (await self.session.next(ev.PromptRaised)).request.id, "y")
        await self.session.next(ev.Idle)

    @contextlib.asynccontextmanager
    async def stage(self, name, *, by_command=False):
        record, before = self.record, self.record.files()
        self.session.skip()
        yield
        if by_command:
            record.disk.write_back(record.project)
        record.stages.append((name, before, record.files()))
        record.ended.append(record.disk.look())


def _is(item, text):
    return getattr(item, "text", "") == text


async def _work(user):
    await user.open(mode="ask")
    async with user.stage("edits"):
        await user.say()
        await user.allow(2)
    async with user.stage("a command", by_command=True):
        await user.say()
        await user.allow()
    async with user.stage("a subagent's ask"):
        await user.say()
        ask = (await user.session.next(ev.PromptRaised)).request.id
        await user.say(c.Steer)
        await user.send(c.Answer, ask, "y")
        await user.session.next(ev.Idle)
    async with user.stage("a cancel"):
        await user.say()
        await user.session.next(stream.Text)
        await user.say(c.FollowUp)
        await user.send(c.Cancel)
        await user.session.next(ev.Idle)
    async with user.stage("drafts"):
        for words in (" and more", f" {_PROSE}"):
            await user.draft(user.session.actor.session.draft.text + words)
    async with user.stage("a patch"):
        await user.say()
        await user.allow()
    async with user.stage("a compaction"):
        await user.session.do(c.Compact())
        assert user.session.entries(e.Compacted)
    async with user.stage("a restore"):
        await user.send(c.Rewind, user.record.prompts[0][1], files=True)
    async with user.stage("a restore undone"):
        await user.send(c.UndoRewind)
    async with user.stage("a move"):
        await user.say()
        await user.session.next(ev.PromptRaised)
        await user.send(c.HandOver)
        await user.session.actor.finished.wait()
        await user.open(resume=user.record.id, carry_on=True)
        await user.send(c.Answer, user.session.snapshot.pending_prompts[0].id, "y")
        await user.session.next(ev.Idle)
        await user.session.end()


@contextlib.asynccontextmanager
async def recorded(root):
    """The session, in a new folder whose disk can then be cut."""
    (project := root / "project").mkdir(parents=True)
    subprocess.run(["bash", "-ec", REPOSITORY], cwd=project, check=True)
    replies, deliver, run = iter(_replies()), Audience.deliver, Toolbox.run

    def overheard(audience, envelope, only):
        user.hear(envelope)
        deliver(audience, envelope, only)

    async def noted(toolbox, call, options):
        record.calls[call.id] = record.disk.look()
        return await run(toolbox, call, options)

    with (
        patch.dict(os.environ, TILLER_HOME=str(root / "data/tiller"), TILLER_LSP="off"),
        patch("engine.snapshots.contents._LARGEST_ROW", LARGE),
        FakeModel(lambda r: "A summary." if summarising(r) else next(replies, "Fine.")) as server,
        Disk(root, project / ".git") as disk,
    ):
        user = _User(record := Record(disk, project, server))
        with (
            disk.recording(),
            patch.object(Audience, "deliver", overheard),
            patch.object(Toolbox, "run", noted),
        ):
            await _work(user)
        yield record


def _due(promises, moment):
    return {what for what, since in promises.items() if since <= moment}


def _differing(found, wanted):
    return sorted(name for name in found | wanted if found.get(name) != wanted.get(name))


def _lost_entries(record, moment):
    shown = _due(record.entries, moment)
    logs = {id for id, _ in shown if files.log_path(id).exists()}
    return shown - {(id, entry.id) for id in logs for entry, _ in Lineage(id).entries()}


def _lost_words(record, moment, session):
    draft = session.snapshot.draft
    said = [getattr(each.item, "text", "") for each in session.entries(e.ItemAdded)]
    kept = " ".join([draft, *said, *(each.text for each in session.state.queue)])
    yield from (f"lost {text}" for text in _due(record.messages, moment) if text not in kept)
    typed = [text for _, acknowledged, text in record.drafts if acknowledged <= moment]
    if "\0" in draft or (typed and typed[-1] not in draft):
        yield "lost the draft"
    markers = Counter(re.findall(r"SAY\d+", repr(session.items[1:] + session.state.queue)))
    yield from (f"doubled {text}" for text, times in markers.items() if times > 1)


def _wrong_files(record, moment):
    """A restore happens whole or not at all, and so does an edit to one file."""
    name, before, after = record.stage_at(moment)
    found = record.files()
    if moment >= record.ended[-1]:
        before = after
    if "restore" in name:
        return min(_differing(found, before), _differing(found, after), key=len)
    wrong = set(_differing(found, before)) & set(_differing(found, after))
    return sorted(wrong - set(_differing(before, after)) if name == "a command" else wrong)


async def _examine(record, moment, session, rng):
    await until(lambda: not session.state.restoring)
    await session.settle()
    problems = list(_lost_words(record, moment, session))
    if wrong := _wrong_files(record, moment):
        problems.append(f"opened with wrong files: {wrong}")
    if prompts := session.snapshot.pending_prompts:
        await session.do(c.Answer(prompts[0].id, "y"), c.SetMode("bypass"))
    if made := [each for each in record.prompts if each[0] <= moment]:
        _, id, wanted = rng.choice([made[0], made[-1], rng.choice(made)])
        # Once a call is long over, nothing is in doubt about whose change it was.
        if at_rest := record.stage_at(moment)[0] == "drafts":
            _, id, wanted = made[2]
        await session.settle(c.Rewind(id, conversation=False, files=True, overwrite=not at_rest))
        if wrong := _differing(record.files(), wanted):
            problems.append(f"restored wrong files: {wrong}")
    await session.say("AFTERWARDS")
    problems += [each.reason for each in session.all(ev.Refusal)]
    return problems + [each.text for each in session.all(ev.SystemNotice) if each.level == "error"]


async def cut_once(record, moment, seed, without=None):
    """What went wrong. Seed 0 keeps only what was synced, and seed 1 all, as a kill does."""
    rng, again, run = random.Random(f"{moment} {seed}"), [], Toolbox.run
    share = (0, 1, 0.5, 0.9)[seed if seed < 2 else 2 + seed % 2]

    def choose(possible):
        if rng.random() < share:
            return possible[-1]
        return rng.choice(possible[:-1] or possible) if share else possible[0]

    async def noted(toolbox, call, options):
        again.extend({call.id} & _due(record.calls, moment))
        return await run(toolbox, call, options)

    record.server.requests.clear()
    with record.disk.cut(moment, choose, without), patch.object(Toolbox, "run", noted):
        if lost := _lost_entries(record, moment):
            return [f"lost {len(lost)} entries that were shown"]
        if not files.log_path(record.id).exists():
            return [f"lost {text}" for text in _due(record.messages, moment)]
        try:
            session = await Driver(record.server, cwd=record.project, resume=record.id).start()
        except TillerError as error:
            return [f"did not open: {error}"]
        try:
            problems = await _examine(record, moment, session, rng)
        finally:
            await session.end()
    problems += [problem for request in record.server.requests for problem in request.problems]
    return problems + ["a call ran twice"] * len(again)


async def first_fault_without(record, function):
    """Tries the ends of the stages in which it synced, of the others, and soon after its syncs."""
    own = [each.moment for each in record.disk.syncs if each.by == function]
    ends = [next((end for end in record.ended if end >= moment), moment) for moment in own]
    tries = [(moment, 0) for moment in dict.fromkeys([*ends, *record.ended])]
    soon = dict.fromkeys(min(m + n, record.disk.moment) for n in (2, 4, 8, 16) for m in own[-8:])
    for moment, seed in tries + [(moment, seed) for moment in soon for seed in (0, 2, 3)]:
        if problems := await cut_once(record, moment, seed, function):
            return f"{record.stage_at(moment)[0]}: {problems[0]}"
    return None


async def _sweep(root, flags):
    async with recorded(root) as record:
        if flags.without_each_sync:
            for function in sorted({each.by for each in record.disk.syncs} - {""}):
                fault = await first_fault_without(record, function)
                print(f"Without {function}: {fault or 'no fault found'}", flush=True)
            return 0
        moments = range(record.disk.began, record.disk.moment + 1, flags.every)
        cuts, failed = Counter(), 0
        for seed in range(flags.first_seed, flags.first_seed + flags.seeds):
            for moment in moments:
                cuts[stage := record.stage_at(moment)[0]] += 1
                if problems := await cut_once(record, moment, seed):
                    failed += 1
                    print(f"seed {seed}, at {moment}, {stage}: {'; '.join(problems)}", flush=True)
        print(f"{cuts.total()} cuts at {len(moments)} moments, {failed} with a fault: {dict(cuts)}")
        return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6, help="cuts at each moment")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth moment")
    parser.add_argument("--without-each-sync", action="store_true", help="show what each is for")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.environ["HOME"] = root
        sys.exit(bool(asyncio.run(_sweep(Path(root, "disk").resolve(), flags))))


if __name__ == "__main__":
    main()
