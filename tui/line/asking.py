"""The session's prompts, put as questions. Each returns the `answer`, or None to cancel."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol.items import Mode, Question
from engine.protocol.views import REJECT_PLAN, PromptRequest, plan_approval
from tui.editor import edit_text
from tui.line.console import Console
from tui.line.menus import numbered
from tui.plaintext import one_line, visible

_WORDS = {"yes": "y", "always": "a", "edit": "e", "no": "n"}

_MODE_KEYS = {"sandbox": "s", "edit": "d", "ask": "k"}


async def ask(
    console: Console, request: PromptRequest, *, mid_turn: bool, last_reply: str = ""
) -> str | None:
    if request.kind == "confirm":
        return await _permission(console, request)
    if request.kind == "secret":
        console.write(f"\n{request.title}\n{request.prompt}")
        # With no draft to protect it takes keys at once, so a quick paste never lands in the open.
        unprompted = mid_turn and bool(console.draft)
        secret = await console.read("Secret: ", secret=True, unprompted=unprompted)
        return (secret or "").strip() or None
    if request.plan is not None:
        return await _plan(console, request.plan, request.modes, last_reply)
    question = replace(request.question or Question("", request.prompt), header=request.title)
    return await _question(console, question)


async def _permission(console: Console, request: PromptRequest) -> str | None:
    console.write(f"\n{request.title}")
    body = visible(request.command or request.diff or request.prompt)
    # The margin keeps a command's own lines from passing for the choices below it.
    console.write("\n".join(f"| {line}" for line in body.rstrip("\n").split("\n")))
    if why := request.protected_why or request.why:
        console.write(f"Why: {why}")
    options = {"y": "Allow once", "n": "Deny"} if request.tool else {"y": "Yes", "n": "No"}
    if request.rules:  # last, so that a number always means the same
        options["a"] = f"Always allow {visible(', '.join(request.rules))}"
    hint = "To give a reason, type it after the 2 or n." if request.tool else ""
    match await _choose(console, options, hint):
        case ("n", reason):
            return f"n: {reason}" if reason else "n"
        case (key, _):
            return "always" if key == "a" else key
    return None


async def _plan(console: Console, proposed: str, modes: Sequence[Mode], printed: str) -> str | None:
    first = f" in {modes[0]} mode" if modes else ""
    options = {"y": f"Approve and start{first}", "n": "Reject", "e": "Edit it in $EDITOR"}
    others = {_MODE_KEYS[mode]: mode for mode in modes[1:]}
    options |= {key: f"Approve and start in {mode} mode" for key, mode in others.items()}
    plan = proposed
    while True:
        console.write("\nGo ahead with this plan?" + f"\n{plan.rstrip()}" * (plan != printed))
        printed = plan
        match await _choose(console, options, "To ask for changes, type them after the 2 or n."):
            case (key, _) if key == "y" or key in others:
                return plan_approval(others.get(key), None if plan == proposed else plan)
            case ("n", changes):
                return changes or REJECT_PLAN
            case None:
                return None
        try:
            plan = await edit_text(plan, console.handed_over())
        except TillerError as error:
            console.write(str(error))


async def _choose(console: Console, options: dict[str, str], hint: str) -> tuple[str, str] | None:
    """An option's letter, and the words after a no. A sentence never counts as a yes."""
    console.write(numbered([f"{label} ({key})" for key, label in options.items()]))
    if hint:
        console.write(hint)
    keys = {str(number): key for number, key in enumerate(options, 1)} | _WORDS
    while (line := await console.read("Answer: ", unprompted=True)) is not None:
        word, *rest = re.split(r"[\s:,.]+", line.strip(), maxsplit=1)
        key, words = keys.get(word.lower(), word.lower()), "".join(rest)
        if key in options and (key == "n" or not words):
            return key, words
        console.write(f"That is no answer. Type a number from 1 to {len(options)}.")
    return None


async def _question(console: Console, question: Question) -> str | None:
    console.write(f"\nQuestion: {question.header}\n{question.prompt}")
    if options := question.options:
        rows = (": ".join(filter(None, (each.label, each.description))) for each in options)
        how = "numbers, such as 1 2" if question.multi else "a number"
        console.write(numbered([one_line(row, 600) for row in rows]))
        console.write(f"Type {how}, or your own answer.")
    labels = {str(number): option.label for number, option in enumerate(options, 1)}
    while (line := await console.read("Answer: ", unprompted=True)) is not None:
        numbers = dict.fromkeys(line.replace(",", " ").split())
        if not numbers:
            continue
        if not numbers.keys() <= labels.keys():
            return line.strip()
        if question.multi or len(numbers) == 1:
            return ", ".join(labels[number] for number in numbers)
        console.write("Choose only one.")
    return None
