"""`[permissions]`."""

from engine.config.section import Section


class PermissionsConfig(Section):
    allow: tuple[str, ...] = ()
    """Calls that run without asking."""
    deny: tuple[str, ...] = ()
    """Calls that never run."""
    ask: tuple[str, ...] = ()
    """Calls that ask, even where an allow rule or the mode would let them run."""
