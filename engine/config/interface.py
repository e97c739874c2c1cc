"""`[ui]`."""

from engine.config.section import Section


class InterfaceConfig(Section):
    mouse: bool = True
    """False leaves the mouse to the terminal."""
    vim: bool = False
    """Vim's insert and normal modes in the prompt, in line mode too."""
    notifications: bool = True
    """Notify you through the terminal, while it lacks the focus."""
