"""Which language servers a session in this folder would use. None is started."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.config.load import load_config
from engine.config.schema import Config
from engine.errors import UsageError
from engine.extensions.lsp.finding import SWITCH, WELL_KNOWN, find_servers, switched_off
from engine.extensions.setup import load_setup
from engine.tools.sandbox import mechanisms
from tui.doctor.finding import Finding, ok, warning


def servers() -> Iterator[Finding]:
    if switched_off(os.environ):
        yield ok(f"${SWITCH} has switched them off.")
        return
    config, trusted, cwd = Config(), False, Path.cwd()
    with suppress(UsageError):  # which another check reports
        config = load_config()
        trusted = load_setup(cwd, os.environ).trusted
    confined = config.sandbox.enabled and mechanisms.complete()
    search = find_servers(config.lsp, cwd, os.environ, in_project=confined or trusted)
    for each in search.servers:
        text = f"{each.name} reads {' '.join(each.extensions)}"
        if confined or trusted or each.vouched:
            yield ok(f"{text}, {'confined' if confined else 'unconfined'}: {shlex.join(each.argv)}")
        else:
            yield warning(
                f"{text}, but does not start, since it cannot be confined here.",
                f"To let it run with your rights, add the line [lsp.{each.name}] to config.toml.",
            )
    yield from map(warning, search.faults)
    for name in (name for name, each in config.lsp.items() if not each.enabled):
        yield ok(f"{name} is switched off.")
    if not search.servers:
        yield ok(f"None is in use. Tiller looks for {', '.join(WELL_KNOWN)}.")
