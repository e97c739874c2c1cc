"""`[ui]`."""

from engine.config.section import Section


class InterfaceConfig(Section):
    mouse: bool = True
    notifications: bool = True
