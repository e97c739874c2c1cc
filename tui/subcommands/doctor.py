"""Check the set-up, without using the network. Exits with 1 on a problem."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from engine.faults import explain
from tui.commands.wording import plural
from tui.doctor import machine, settings, terminal
from tui.doctor.finding import Finding, problem
from tui.plaintext import printable

Check = Callable[[], Iterable[Finding]]

CHECKS: dict[str, Check] = {
    "Config": settings.config_file,
    "Saved choices": settings.state_file,
    "Folders": machine.folders,
    "Keys": settings.api_keys,
    "Model": settings.model,
    "Local model": machine.local_model,
    "Programs": machine.programs,
    "Sandbox": machine.sandbox,
    "Clipboard": machine.clipboard_tool,
    "Terminal": terminal.terminal,
    "tmux": terminal.tmux,
}


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.parse_args(argv)
    counts: Counter[str] = Counter()
    for title, check in CHECKS.items():
        _print(title)
        for finding in dict.fromkeys(_findings(check)):
            counts[finding.level] += 1
            _print(f"  {finding.level}: {finding.text}")
            if finding.fix:
                _print("    fix: " + finding.fix.replace("\n", "\n      "))
    _print(f"\n{plural(counts['problem'], 'problem')}, {plural(counts['warning'], 'warning')}.")
    return 1 if counts["problem"] else 0


def _findings(check: Check) -> Iterator[Finding]:
    """An error is a finding too, and the other checks still run."""
    try:
        yield from check()
    except Exception as error:
        yield problem(explain(error))


def _print(line: str) -> None:
    print(printable(line), flush=True)
