"""Tiller's themes as Textual's."""

from typing import TYPE_CHECKING, Any

from engine.config.choices import load_choices
from engine.config.schema import Config
from engine.errors import UsageError
from themes.loader import DEFAULT_THEME, load_theme
from themes.schema import Theme

if TYPE_CHECKING:
    from textual.app import App


def starting_theme(config: Config) -> Theme:
    chosen = load_choices().get("theme")
    try:
        return load_theme(str(chosen or config.theme or DEFAULT_THEME))
    except UsageError:
        if chosen:  # a choice whose file has gone must not lock the user out of /theme
            return load_theme(DEFAULT_THEME)
        raise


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
