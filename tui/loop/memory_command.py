"""What later iterations and loops should know about the project."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

from engine.errors import TillerError
from engine.loop import memories
from engine.loop.memories import SECTIONS, Memory, tags_in
from engine.loop.tasks import new_id
from engine.surrogates import encode_json

_CHARS_IN_A_TOKEN = 4
_MOST_DAYS = 36_500


def add_actions(action: Callable[..., ArgumentParser]) -> None:
    add = action("add", help="a new memory").add_argument
    add("content")
    add("-t", "--type", type=str.lower, choices=SECTIONS, default="pattern")
    add("--tags", type=tags_in, default=(), help="with commas between")
    for name in ("search", "list", "prime"):
        add = action(name, help="those that fit, newest first").add_argument
        add("words", nargs="*", type=str.casefold, help="all in its text or tags")
        add("-t", "--type", type=lambda text: tags_in(text.lower()), help="any of these")
        add("--tags", type=lambda text: tags_in(text.casefold()), help="any of these")
        add("--recent", type=int, metavar="DAYS")
        add("--last", type=int, metavar="N")
        add("--budget", type=int, default=0, metavar="TOKENS")
        add("--all", action="store_true", help="accepted; none is left out unasked")
    action("show", help="one memory").add_argument("id", type=str.lower)
    action("delete", help="forget one").add_argument("id", type=str.lower)


def obey(flags: Namespace, name: str) -> str:
    path, found = Path(name), list[Memory]()
    if flags.action == "add":
        if not (content := flags.content.strip()):
            raise TillerError("A memory needs some text.")
        found = [Memory(new_id("mem"), flags.type, content, flags.tags, str(date.today()))]
        memories.add(path, found[0])
    elif "id" not in flags:
        found = _chosen(flags, memories.load(path))
    elif not (found := [each for each in memories.load(path) if each.id.lower() == flags.id]):
        raise TillerError(f"There is no memory {flags.id!r}. `tiller tools memory list` has them.")
    elif flags.action == "delete":
        memories.delete(path, found[0].id)
        return f"Deleted {flags.id}."
    if flags.format == "json":
        objects = [each._asdict() for each in found]
        return encode_json(objects if "words" in flags else objects[0]).decode()
    if flags.format == "quiet":
        return "\n".join(each.id for each in found)
    return memories.listed(found, getattr(flags, "budget", 0) * _CHARS_IN_A_TOKEN) or "No memories."


def _chosen(flags: Namespace, stored: list[Memory]) -> list[Memory]:
    if unknown := set(flags.type or ()) - set(SECTIONS):
        raise TillerError(f"There is no type {min(unknown)!r}. Choose from {', '.join(SECTIONS)}.")
    words = " ".join(flags.words).split()
    days = None if flags.recent is None else timedelta(min(abs(flags.recent), _MOST_DAYS))

    def fits(memory: Memory) -> bool:
        tags = [tag.casefold() for tag in memory.tags]
        text = " ".join([memory.content.casefold(), *tags])
        return (
            all(word in text for word in words)
            and memory.memory_type in (flags.type or SECTIONS)
            and (not flags.tags or any(tag in tags for tag in flags.tags))
            and (days is None or memory.created >= str(date.today() - days))
        )

    return sorted(filter(fits, stored), key=lambda memory: memory.id, reverse=True)[: flags.last]
