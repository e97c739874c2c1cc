"""Which theme is in use, and that theme as Textual's."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from engine.config.choices import load_choices, save_choice
from engine.config.schema import Config
from engine.errors import UsageError
from themes.loader import AUTO, load_theme
from themes.schema import Theme

if TYPE_CHECKING:
    from textual.app import App


class ThemeChoice:
    """The theme that the user picked, or else the one that suits the terminal."""

    def __init__(self, config: Config) -> None:
        saved = load_choices()
        # The first frame does not wait for the terminal's answer, so it goes by the last one.
        self.on_light = saved.get("light_terminal", _said_to_be_light()) is True
        self.problem = ""
        try:
            self.pick(str(saved.get("theme") or config.theme or AUTO))
        except UsageError as error:
            if not saved.get("theme"):
                raise
            self.pick(AUTO)  # A choice whose file has gone must not lock the user out of /theme.
            self.problem = f"{error} /theme chooses another."

    def pick(self, name: str) -> None:
        self.theme = load_theme(name, on_light=self.on_light)
        self.name = name.strip().lower()

    def remember_terminal(self) -> None:
        with suppress(OSError, UsageError):  # It costs one frame in the wrong colours.
            save_choice("light_terminal", value=self.on_light)


def _said_to_be_light() -> bool:
    """By rxvt's variable, which Konsole and iTerm2 set too. It ends in a colour's number."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")


def apply(app: "App[Any]", theme: Theme) -> None:
    from textual.theme import Theme as TextualTheme

    from tui.composer.inks import Inks
    from tui.terminal.early import remember_styles
    from tui.terminal.frames import codes_for

    if not app.no_color:
        inks = Inks(theme)
        remember_styles(*map(codes_for, (inks.text, inks.border, inks.accent)))
    colours = theme.colours
    app.register_theme(
        TextualTheme(
            name=theme.name,
            dark=theme.dark,
            ansi=colours.background.startswith("ansi_"),
            primary=colours.accent,
            accent=colours.accent,
            secondary=colours.link,
            success=colours.success,
            warning=colours.warning,
            error=colours.error,
            foreground=colours.text,
            background=colours.background,
            surface=colours.surface,
            panel=colours.surface,
            variables={
                "muted": colours.muted,
                "border": colours.border,
                "selection": colours.selection,
                "ansi-background": "ansi_black" if theme.dark else "ansi_white",
                "ansi-foreground": "ansi_white" if theme.dark else "ansi_black",
            },
        )
    )
    app.theme = theme.name
