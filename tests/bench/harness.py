"""What race.py and crash.py share: options, setting the apps up, failure reports and tables."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from bench.apps import APPS
from bench.isolation import isolate
from bench.stage import Stage, staged
from kit.terminal import Failure


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(unknown))}")
        return text.split(",")

    return parse


def options(description: str | None, scenarios: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for flag, known in (("--apps", APPS), ("--only", scenarios)):
        parser.add_argument(
            flag, type=names_among(known), default=list(known), help=",".join(known)
        )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write all results here")
    parser.add_argument("--screens", type=Path, metavar="DIR", help="keep last screens here")
    return parser


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def installed(names: Sequence[str]) -> Iterator[dict[str, Stage]]:
    """Cut off the network, then give a warmed-up stage for each of these apps that is found."""
    isolate()
    sys.setswitchinterval(0.0005)  # or a busy thread would delay the others' timestamps by 5 ms
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the apps are cleaned up
    with contextlib.ExitStack() as stack:
        stages = {}
        for name in names:
            stage = stack.enter_context(staged(APPS[name]))
            if not stage.locate():
                log(f"{name}: not installed")
                continue
            stages[name] = stage
            stage.reset()
            try:
                with stage.opened() as terminal:
                    stage.send(terminal, "WARMED\n")
                    terminal.wait_for("WARMED")
                    terminal.tree.settle()
            except Exception as error:
                log(f"{name}: warm-up {describe(stage, error)}")
        yield stages


def describe(stage: Stage, error: Exception) -> str:
    """A table cell for a failure. The screen goes to stderr."""
    if stage.terminal:
        log("\n".join(f"    | {row}" for row in stage.terminal.text().splitlines() if row))
    return f"failed: {error}" if isinstance(error, Failure) else f"benchmark error: {error!r}"


def keep_screen(folder: Path | None, name: str, text: str) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.txt").write_text(text + "\n")


def table(names: Sequence[str], stages: dict[str, Stage], rows: Sequence[Sequence[str]]) -> str:
    head = ["", *(f"{name} {stages[name].version}" if name in stages else name for name in names)]
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |" for line in lines)
