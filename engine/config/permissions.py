"""`[permissions]`."""

from engine.config.section import Section


class PermissionsConfig(Section):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
