"""The bounds that a session sets on the files that Tiller brings in by itself."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from engine.config.permissions import PermissionsConfig
from engine.errors import UsageError
from engine.extensions.claude.options import Options
from engine.extensions.instructions import Bounds
from engine.session.session import Session
from engine.tools.permissions.policy import read_denial
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.workspace import Workspace


def bounds_of(session: Session) -> Bounds:
    setup = session.project.setup
    return Bounds(
        session.project.consent, objection_of(session), setup.options if setup else Options()
    )


def objection_of(session: Session) -> Callable[[Path], str | None]:
    """Why a file must not reach the model unasked, if it must not. That function blocks."""
    project, environ = session.project, session.launch.environ
    consent = project.consent

    @cache
    def rulebook() -> Rulebook:
        # The first message can come before the set-up, with its rules, has been loaded.
        if not (setup := project.setup) or setup.stale():
            from engine.extensions.setup import load_setup

            trust, accepted = consent.everything, consent.accepted
            setup = load_setup(project.cwd, environ, trust=trust, accepted=accepted)
        rules = project.rules_of(project.config, setup)
        # Nobody is asked about an import, so an ask rule keeps it out too.
        against = PermissionsConfig(deny=(*rules.deny, *rules.ask))
        return Rulebook(Workspace(project.cwd, environ, ()), against)

    def objection(path: Path) -> str | None:
        try:
            rule = read_denial(rulebook(), path)
        except UsageError:  # which loading the set-up reports
            return "the permission rules cannot be read"
        return f"the rule {rule.text} covers it" if rule else None

    return objection
