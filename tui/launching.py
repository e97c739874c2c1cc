"""From flags to a session's launch."""

from argparse import Namespace
from pathlib import Path

from engine.errors import UsageError
from engine.log.lookup import latest_session
from engine.session.launch import Launch, Limits


def launch_from(flags: Namespace, *, interactive: bool) -> Launch:
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another one.") from None
    if flags.fork and not flags.latest and flags.resume is None:
        raise UsageError("--fork copies a session: name one with --continue or --resume.")
    resume = latest_session(cwd) if flags.latest else flags.resume or None
    return Launch(
        cwd=cwd,
        model=flags.model,
        base_url=flags.base_url,
        mode=flags.mode,
        resume=resume,
        fork=flags.fork and resume is not None,
        allow=flags.allow,
        deny=flags.deny,
        add_dirs=flags.add_dir,
        append_system_prompt=flags.append_system_prompt,
        interactive=interactive,
        trust=flags.trust,
        keep_warm=flags.keep_warm,
        limits=Limits(
            max_requests=getattr(flags, "max_turns", None),
            max_cost=getattr(flags, "max_cost", None),
        ),
    )
