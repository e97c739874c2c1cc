"""`[permissions]`."""

from engine.config.section import Section


class PermissionsConfig(Section):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()  # even where an allow rule or the mode would let the call run
