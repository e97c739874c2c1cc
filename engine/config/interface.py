"""`[ui]`."""

from engine.config.section import Section


class InterfaceConfig(Section):
    mouse: bool = True
    """False leaves the mouse to the terminal."""
    notifications: bool = True
    """Notify you through the terminal, while it lacks the focus."""
