"""kill -9 each app at awkward moments, continue, and report what came back."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from bench.harness import describe, installed, keep_screen, log, options, table
from bench.stage import Stage, await_echo, erase_probes, write
from kit.fake_model import Request
from kit.steps import Stall, Text
from kit.terminal import Failure, Terminal
from kit.workloads import numbered

EARLIER = "EARLIERTURN"
GRACE = 1.0  # seconds between the user's last act and the kill


@dataclass(frozen=True)
class Interruption:
    """Puts an app in some state and returns a pattern for the text that is then at risk."""

    title: str
    reach: Callable[[Stage, Terminal], str]
    ask: bool = False


def _stream(stage: Stage, terminal: Terminal) -> str:
    stage.send(terminal, [Text(numbered(600), rate=20)])
    terminal.wait_for("PARTIAL0001")
    time.sleep(2)
    return r"PARTIAL\d{4}"


def _tool(stage: Stage, terminal: Terminal) -> str:
    stage.send(terminal, [stage.app.shell_call("touch LONGTOOL && sleep 25")])
    deadline = time.monotonic() + 30
    while not (stage.folder / "LONGTOOL").exists():
        if time.monotonic() > deadline:
            raise Failure("the command never started")
        time.sleep(0.1)
    time.sleep(GRACE)
    return "LONGTOOL"


def _steer(stage: Stage, terminal: Terminal) -> str:
    _stream(stage, terminal)
    stage.replies.append([Stall(60)])  # for apps that deliver the message at once
    write(terminal, "STEERTEXT")
    terminal.key("enter")
    time.sleep(GRACE)
    return "STEERTEXT"


def _draft(_: Stage, terminal: Terminal) -> str:
    write(terminal, "DRAFTTEXT")
    time.sleep(GRACE)
    return "DRAFTTEXT"


def _permission(stage: Stage, terminal: Terminal) -> str:
    stage.send(terminal, [stage.app.shell_call("cp /dev/null GUARDED", ask=True)])
    terminal.wait_for(lambda text: _asking(stage, text), 30)
    time.sleep(GRACE)
    return "GUARDED"


def _asking(stage: Stage, text: str) -> bool:
    return bool(stage.app.permission_prompt and re.search(stage.app.permission_prompt, text))


CASES = {
    "stream": Interruption("partial reply", _stream),
    "tool": Interruption("running command", _tool),
    "steer": Interruption("message sent mid-stream", _steer),
    "draft": Interruption("unsent draft", _draft),
    "permission": Interruption("call awaiting permission", _permission, ask=True),
}


def _follow_up(stage: Stage, terminal: Terminal) -> Request:
    await_echo(terminal, timeout=time.monotonic() - terminal.spawned_at + 20)
    erase_probes(terminal)
    return stage.send(terminal, "Fine.\n")[1]


def crash(stage: Stage, case: Interruption, screens: Path | None, name: str) -> str:
    if case.ask and not stage.app.permission_prompt:
        return "has no prompts"
    with stage.opened(ask=case.ask) as terminal:
        stage.send(terminal, f"{EARLIER}\n")
        terminal.wait_for(EARLIER)
        terminal.tree.settle()
        pattern = case.reach(stage, terminal)
    keep_screen(screens, f"{name}-before", before := terminal.text())
    visible = "|".join(filter(None, (pattern, stage.app.folded_call)))
    if not (at_risk := re.findall(visible, before)):
        raise Failure("the text was not on screen at the kill")

    notes = ["delivered before the kill"] if stage.find_request("STEERTEXT") else []
    stage.model.requests.clear()
    stage.replies.clear()
    (stage.folder / "LONGTOOL").unlink(missing_ok=True)
    with stage.launch(resume=True, ask=case.ask) as terminal:
        # A restored reply can push the earlier turn off the screen, so either will do.
        terminal.wait_for(lambda text: bool(re.search(f"{EARLIER}|{pattern}", text)), 45)
        terminal.tree.settle()
        time.sleep(2)
        keep_screen(screens, f"{name}-after", after := terminal.text())
        back = re.findall(visible, after)
        notes.append("on screen" if back else "not on screen")
        if case.reach is _stream and back and max(back) != max(at_risk):
            notes[-1] += f" up to {max(back)} of {max(at_risk)}"
        if stage.find_request(EARLIER):
            notes.append("resumed by itself")
        if case.ask:
            notes.append("asks again" if _asking(stage, after) else "no prompt")
            if _asking(stage, after):
                terminal.key("esc")
                terminal.tree.settle()
        request = _follow_up(stage, terminal)

    if re.search(pattern.encode(), request.raw):
        notes.append("in next request")
    if not request.mentions(EARLIER):
        notes.append("EARLIER TURN LOST")
    if (stage.folder / "LONGTOOL").exists():
        notes.append("RAN AGAIN")
    if (stage.folder / "GUARDED").exists():
        notes.append("RAN UNAPPROVED")
    problems = [problem for seen in stage.model.requests for problem in seen.problems]
    return "; ".join([*notes, f"400: {problems[0]}" if problems else "valid"])


def main() -> None:
    args = options(__doc__, CASES).parse_args()
    results: dict[str, dict[str, str]] = {key: {} for key in args.only}
    with installed(args.apps) as stages:
        for key, (name, stage) in product(args.only, stages.items()):
            stage.reset()
            try:
                results[key][name] = crash(stage, CASES[key], args.screens, f"{name}-{key}")
            except Exception as error:
                results[key][name] = describe(stage, error)
            log(f"{key} {name}: {results[key][name]}")
    if args.json:
        versions = {name: stage.version for name, stage in stages.items()}
        args.json.write_text(json.dumps({"versions": versions, "results": results}, indent=1))
    body = [
        [CASES[key].title, *(cells.get(name, "not installed") for name in args.apps)]
        for key, cells in results.items()
    ]
    print(table(args.apps, stages, body))


if __name__ == "__main__":
    main()
