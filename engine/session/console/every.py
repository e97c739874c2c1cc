"""`/every`: start, list and stop repeating prompts."""

import re
from itertools import count
from math import ceil

from engine.log.store import now_ms
from engine.protocol.entries import RepeatSet
from engine.protocol.items import Repeat
from engine.protocol.views import CommandResult, Report
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn.repeats import MAX_DAYS, MAX_RUNS
from engine.text import duration, exact_duration, one_line

MAX_REPEATS, MAX_CHARS = 10, 10_000

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
_PART = rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?({_UNIT})"
_START = re.compile(rf"(?is)(?P<interval>(?:{_PART})(?:{_PART}){{0,3}})(?:\s+(?P<prompt>.*))?")
_COMMAND = re.compile(r"!|/[\w:-]+(?:\s|$)")
_EXAMPLE = "as in /every 5m check the build"
_COLUMNS = ("Repeat", "Every", "Runs", "Next", "Prompt")


def every(session: Session, arg: str) -> CommandResult:
    match arg.lower().split():
        case [] | ["list"]:
            return _list(session)
        case ["stop"] | ["stop", "all"]:
            return _stop(session, list(session.state.repeats))
        case ["stop", number]:
            if not (named := [each for each in session.state.repeats if str(each) == number]):
                raise Refused(f"There is no repeat {one_line(number, 20)}. /every lists them.")
            return _stop(session, named)
    if not (given := _START.fullmatch(arg)) or not given["prompt"]:
        raise Refused(f"Give an interval in s, m or h, and then a prompt, {_EXAMPLE}.")
    parts = re.findall(_PART, given["interval"].lower())
    seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in parts)
    if not 1 <= seconds <= _SECONDS["d"]:
        raise Refused("The interval must be from 1s to 24h.")
    return _start(session, round(seconds), given["prompt"])


def _start(session: Session, seconds: int, prompt: str) -> CommandResult:
    repeats = session.state.repeats
    if not session.launch.interactive:
        raise Refused("/every needs a chat, since this run ends with its turn.")
    if _COMMAND.match(prompt):
        raise Refused(f"/every repeats words for the model, not a command. Ask for it, {_EXAMPLE}.")
    if len(prompt) > MAX_CHARS:
        raise Refused(f"That is over {MAX_CHARS:,} characters. Save it to a file and name that.")
    if len(repeats) >= MAX_REPEATS:
        raise Refused(f"{MAX_REPEATS} prompts repeat already. End one with /every stop N.")
    session.models.require()
    number = next(each for each in count(1) if each not in repeats)
    session.record(RepeatSet(number, Repeat(number, seconds, prompt, now_ms(), now_ms())))
    return CommandResult(
        "notice",
        f"This repeats every {exact_duration(seconds)} while the session is free, for at most "
        f"{MAX_RUNS} runs or {MAX_DAYS} days. /every stop {number} ends it. "
        "It pauses if you quit, and goes on if you /detach.",
    )


def _list(session: Session) -> CommandResult:
    if not (repeats := session.state.repeats):
        return CommandResult("notice", f"No prompt repeats. Start one, {_EXAMPLE}.")
    rows = [
        (
            str(number),
            exact_duration(each.seconds),
            f"{each.runs} of {MAX_RUNS}",
            f"in {duration(ceil(wait / 1000))}"
            if (wait := each.due_ms - now_ms()) > 0
            else "when free",
            one_line(each.text),
        )
        for number, each in sorted(repeats.items())
    ]
    hint = "/every stop N ends one, and /every stop ends all."
    return CommandResult.of(Report(rows=rows, columns=_COLUMNS, hint=hint))


def _stop(session: Session, numbers: list[int]) -> CommandResult:
    for number in numbers:
        session.record(RepeatSet(number))
    if len(numbers) == 1:
        return CommandResult("notice", f"Repeat {numbers[0]} is stopped.")
    said = f"All {len(numbers)} repeats are stopped." if numbers else "No prompt repeats."
    return CommandResult("notice", said)
