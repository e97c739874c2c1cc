"""What the model is told of the place that it works in."""

import os
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from engine.session.parts.git_status import Checkout, Status
from engine.session.session import Session

_STATUS_LINES = 30
_NAME_CHARS = 200
_FEW = ("Platform", "Date", "Branch")
_MODES = {
    "ask": "the user is asked before edits, and before commands that do more than read",
    "edit": "edits in the project run, and commands that do more than read ask the user",
    "sandbox": "edits in the project and confined commands run, and anything further asks the user",
    "dontask": "whatever the user's rules do not allow is denied",
    "bypass": "calls run without asking, so take the more care",
    "plan": "you change nothing until you are told that it is off",
}
_UNATTENDED = " Nobody is there to ask, so a call that would ask is denied."


def wanted(session: Session) -> Literal["all", "few", "none"]:
    """A small model reads slowly. Whoever writes a system prompt decides what is in it."""
    if session.settings.system_prompt:
        return "none"
    return "few" if session.models.current and session.models.current.compact else "all"


def current(session: Session) -> dict[str, str]:
    """By name. It touches no disk, and leaves out what is not known yet."""
    if (amount := wanted(session)) == "none":
        return {}
    mode, attended = session.mode, session.launch.interactive
    facts = {
        "Project folder": str(session.project.cwd),
        "Platform": _platform(),
        "Date": time.strftime("%Y-%m-%d"),
        "Mode": f"{mode}, in which {_MODES[mode]}.{'' if attended else _UNATTENDED}",
        "Sandbox": session.project.tools.describe_sandbox(mode),
        **session.briefing.facts,
    }
    return {n: text for n, text in facts.items() if text and (amount == "all" or n in _FEW)}


def lines(facts: Mapping[str, str]) -> str:
    return "\n".join(f"{name}:{' ' * (text[0] != chr(10))}{text}" for name, text in facts.items())


def of_git(
    cwd: Path, checkout: Checkout | None, status: Status | None, objection: Callable[[Path], object]
) -> dict[str, str]:
    """A file that the model may not read is not named either."""
    if not checkout:
        return {"Branch": "none (not a git repository)", "Git status": ""}
    branch = printable(checkout.branch or (status and status.branch) or "")
    if not status or status.problem:
        return {"Branch": branch, "Git status": f"unknown: {status.problem}" if status else ""}
    shown, rest = status.entries[:_STATUS_LINES], len(status.entries[_STATUS_LINES:])
    rows = [
        f"\n{letters} {printable(os.path.relpath(path, cwd))}"
        for letters, path in shown
        if not objection(path)
    ]
    if rest := rest + len(shown) - len(rows):
        rows.append(f"\n{'and ' * bool(rows)}{'' if status.whole else 'over '}{rest:,} not shown")
    return {"Branch": branch, "Git status": "".join(rows) or "clean"}


def printable(name: str) -> str:
    """A file's name must not be able to start a line of its own."""
    return (name if name.isprintable() else ascii(name))[:_NAME_CHARS]


@cache
def _platform() -> str:
    system = os.uname()
    return f"{'macOS' if system.sysname == 'Darwin' else system.sysname} on {system.machine}"
