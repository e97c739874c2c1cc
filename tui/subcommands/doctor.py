"""Check the set-up offline, or try a model for real. Exits with 1 on a problem."""

import argparse
import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from engine.config.load import load_config
from engine.errors import UsageError
from engine.faults import explain
from engine.providers.model import ModelError
from engine.providers.registry import open_model
from tui.commands.wording import plural
from tui.doctor import languages, machine, settings, terminal
from tui.doctor.finding import Finding, problem
from tui.doctor.trial import Trial
from tui.plaintext import printable

Check = Callable[[], Iterable[Finding]]

CHECKS: dict[str, Check] = {
    "Config": settings.config_file,
    "Saved choices": settings.state_file,
    "Themes": settings.theme_files,
    "Set-up": settings.set_up,
    "Folders": machine.folders,
    "Keys": settings.api_keys,
    "Model": settings.model,
    "Local model": machine.local_model,
    "Programs": machine.programs,
    "Sandbox": machine.sandbox,
    "Language servers": languages.servers,
    "Clipboard": machine.clipboard_tool,
    "Terminal": terminal.terminal,
    "tmux": terminal.tmux,
}


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("-m", "--model", metavar="NAME", help="try this model, in small requests")
    parser.add_argument("--base-url", metavar="URL", help="the model's server")
    flags = parser.parse_args(argv)
    counts: Counter[str] = Counter()
    if flags.model is not None:
        asyncio.run(_try(flags.model, flags.base_url, counts))
    elif flags.base_url:
        parser.error("--base-url needs --model")
    else:
        for title, check in CHECKS.items():
            _report(title, _findings(check), counts)
    _print(f"\n{plural(counts['problem'], 'problem')}, {plural(counts['warning'], 'warning')}.")
    return 1 if counts["problem"] else 0


async def _try(name: str, base_url: str | None, counts: Counter[str]) -> None:
    trial = Trial(model := open_model(name, load_config(), os.environ, base_url))
    try:
        if download := model.pending_download():
            raise UsageError(f"{name} needs a download first: {download}. Run tiller -m {name}.")
        await model.prepare(lambda _: None)
        await model.priced()
        _print(trial.estimate())
        async for title, findings in trial.run():
            _report(title, findings, counts)
        if trial.spent:
            _print(f"They cost ${trial.spent:.4f}.")
    except ModelError as error:
        _report("Model", [problem(str(error))], counts)
    finally:
        await model.aclose()


def _report(title: str, findings: Iterable[Finding], counts: Counter[str]) -> None:
    _print(title)
    for finding in dict.fromkeys(findings):
        counts[finding.level] += 1
        _print(f"  {finding.level}: {finding.text}")
        if finding.fix:
            _print("    fix: " + finding.fix.replace("\n", "\n      "))


def _findings(check: Check) -> Iterator[Finding]:
    """An error is a finding too, and the other checks still run."""
    try:
        yield from check()
    except Exception as error:
        yield problem(explain(error))


def _print(line: str) -> None:
    print(printable(line), flush=True)
