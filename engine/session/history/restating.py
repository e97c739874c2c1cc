"""What is still in force after a summary. It comes from the log, whatever the summary says.

Each is an item of its own, so that the next summary finds it and carries it on.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.errors import TillerError
from engine.log.tokens import CHARS_PER_TOKEN
from engine.protocol.items import AssistantItem, Attachment, Item, ToolResultsItem, UserItem
from engine.session.history.facts import printable
from engine.session.session import Session
from engine.tools.output import bounded
from engine.tools.seen import Seen

TAG = "compaction_summary"

_PLAN_SHARE, _SKILLS_SHARE, _FILES_SHARE = 0.05, 0.1, 0.05  # of the window
_FILES_NAMED, _FILES_SHOWN = 20, 3
_MOST_FILE_CHARS = 40_000
_IN_HAND, _SKILL = "in hand:", "skill:"  # these begin topics


def _room(window: int, share: float) -> int:
    return int(window * share * CHARS_PER_TOKEN)


def plan(items: Sequence[Item], end: int, window: int) -> Iterator[UserItem]:
    """The latest that the user approved, unless it is among the items kept from `end` on."""
    for at in range(len(items) - 1, -1, -1):
        if not isinstance(item := items[at], UserItem):
            continue
        if item.reason == "plan":
            yield from [item] * (at < end)
            return
        if item.reason == "plan_approved":
            source, text = at, item.text.partition("\n\n")[2]  # if the user edited it
            while not text and (source := source - 1) >= 0:
                if isinstance(reply := items[source], AssistantItem):
                    text = reply.text
            if text and source < end:
                heading = "The plan that the user approved, of which some or all may be done:"
                text = bounded(text, _room(window, _PLAN_SHARE))
                yield UserItem(f"{heading}\n\n{text}", TAG, reason="plan")
            return


def skills(items: Sequence[Item], end: int, window: int) -> Iterator[UserItem]:
    """The latest get the room. The others are named."""
    kept, room = _skills_in(items[end:]), _room(window, _SKILLS_SHARE)
    restated = []
    for name, text in reversed(_skills_in(items[:end]).items()):
        if name in kept:
            continue
        if len(text) > room:
            text = f"You had loaded the skill {name}. Load it again if the task still needs it."
        room -= len(text)
        restated.append(UserItem(text, TAG, reason="skill", told={_SKILL + name: ""}))
    yield from reversed(restated)


def _skills_in(items: Sequence[Item]) -> dict[str, str]:
    found, names = dict[str, str](), dict[str, str]()
    for item in items:
        if isinstance(item, UserItem) and item.reason == "skill":
            found |= {topic.removeprefix(_SKILL): item.text for topic in item.told or ()}
        elif isinstance(item, AssistantItem):
            loads = (call for call in item.calls if call.name == "load_skill")
            names = {call.id: str(next(iter(call.input.values()), "")) for call in loads}
        elif isinstance(item, ToolResultsItem):
            for result in item.results:
                if (name := names.get(result.tool_use_id)) and not result.is_error:
                    found.pop(name := name.strip().lstrip("/").lower(), None)
                    found[name] = f"You have loaded the skill {name}:\n\n{result.content}"
    return found


def running(session: Session) -> Iterator[UserItem]:
    jobs, subagents, lines = session.project.tools.jobs, session.running.subagents, []
    for job in jobs.rows():
        with contextlib.suppress(TillerError):  # The model knows nothing of a `!!command`.
            if jobs.get(job.id).running:
                lines.append(f"- job or shell {job.id}: {bounded(job.command, 300)}")
    for row in subagents.rows() if subagents else ():
        if row.status == "running":
            lines.append(f"- {row.name} with the handle_id {row.handle_id}: {row.task}")
    if lines:
        yield UserItem("\n".join(["Still running:", *lines]), TAG)


async def files(session: Session, items: Sequence[Item], end: int, window: int) -> list[UserItem]:
    """For a job. Those read or changed last, and the latest few as they are now."""
    from engine.session.history.imports import objection_of

    in_hand, kept = _files_in(items[:end]), _files_in(items[end:])
    objection, cwd = objection_of(session), session.project.cwd
    latest = list(reversed(in_hand))[:_FILES_NAMED]
    names = await asyncio.to_thread(lambda: [n for n in latest if not objection(cwd / n)])
    if not names:
        return []
    shown, room = list[Attachment](), min(_room(window, _FILES_SHARE), _MOST_FILE_CHARS)
    # The user's yes to reading a file elsewhere was for that one time.
    for name in [n for n in names if n not in kept and not Path(n).is_absolute()][:_FILES_SHOWN]:
        with contextlib.suppress(TillerError):
            file = await session.project.tools.attach(Attachment(path=name), lambda _: "Not text.")
            if len(file.text) <= room:
                room -= len(file.text)
                shown.append(file)
    listing = "".join(f"\n- {printable(name)} ({in_hand[name]})" for name in names)
    rest = "Those attached are as they are now. Read the others" if shown else "Read them"
    text = f"The files in hand, the latest first:{listing}\n{rest} again before you rely on them."
    told = {_IN_HAND + name: in_hand[name] for name in reversed(names)}
    return [UserItem(text, TAG, attachments=tuple(shown), told=told)]


def _files_in(items: Sequence[Item]) -> dict[str, str]:
    """Whether each was "read" or "changed", the latest last."""
    found: dict[str, str] = {}

    def note(name: str, how: str) -> None:
        found[name] = "changed" if found.pop(name, None) == "changed" else how

    for item in items:
        if isinstance(item, ToolResultsItem):
            for result in item.results:
                for record in Seen([ToolResultsItem((result,))]).records():
                    note(record.path, "changed" if result.diff else "read")
        elif isinstance(item, UserItem) and item.told:
            for topic, how in item.told.items():
                if topic.startswith(_IN_HAND):
                    note(topic.removeprefix(_IN_HAND), how)
        else:
            for record in Seen([item]).records():
                note(record.path, "read")
    return found
