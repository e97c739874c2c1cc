"""Every action that a key can trigger, and the keys that do."""

from collections.abc import Mapping
from typing import NamedTuple

from engine.errors import UsageError


class Action(NamedTuple):
    keys: str  # the defaults, in the form that config takes
    description: str
    yields: bool = False  # it goes without a default key that the user has given to another


ACTIONS = {
    "send": Action("enter", "Send; during a turn, steer it; again, steer now"),
    "follow_up": Action("tab", "During a turn, queue a message for after it"),
    "newline": Action("ctrl+j,shift+enter,alt+enter", "Start a new line"),
    "cancel": Action("escape", "Stop the turn; twice on an empty prompt, rewind"),
    "interrupt": Action("ctrl+c", "Copy the selection, clear the prompt or stop; twice, quit"),
    "quit": Action("ctrl+d", "Quit, on an empty prompt"),
    "cycle_mode": Action("shift+tab", "Switch to the next permission mode"),
    "details": Action("ctrl+o", "Unfold or fold tool output and reasoning"),
    "todos": Action("ctrl+t", "Show or hide the todo list"),
    "background": Action("ctrl+b", "Send the running command to the background"),
    "find": Action("ctrl+f", "Find in the session"),
    "review": Action("ctrl+s", "Review what the last turn changed", yields=True),
    "palette": Action("ctrl+p", "Open the command palette"),
    "inbox": Action("ctrl+n", "Answer or review another session", yields=True),
    "history_search": Action("ctrl+r", "Search earlier prompts"),
    "external_editor": Action("ctrl+g", "Edit the prompt in $EDITOR"),
    "paste_image": Action("ctrl+v", "Attach the image on the clipboard"),
    "suspend": Action("ctrl+z", "Suspend to the shell"),
    "redraw": Action("ctrl+l", "Redraw the screen"),
    "page_up": Action("pageup", "Scroll up a page"),
    "page_down": Action("pagedown", "Scroll down a page"),
    "scroll_up": Action("ctrl+up", "Scroll up a few rows"),
    "scroll_down": Action("ctrl+down", "Scroll down a few rows"),
    "to_top": Action("ctrl+home", "Go to the start of the session"),
    "to_bottom": Action("ctrl+end", "Go to the end and follow the reply"),
}

_MODIFIERS = ("alt", "ctrl", "meta", "shift", "super")  # in the order that key events have them
_SYNONYMS = {
    "esc": "escape",
    "return": "enter",
    "pgup": "pageup",
    "pgdn": "pagedown",
    "\r": "enter",
}
_NAMED_KEYS = {
    *("enter", "tab", "escape", "space", "backspace", "delete", "insert"),
    *("up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *(f"f{number}" for number in range(1, 25)),
}
_LABELS = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}


class Keymap:
    """The default keys, with the user's `[keys]` table laid over them."""

    def __init__(
        self, overrides: Mapping[str, str] | None = None, offered: Mapping[str, str] | None = None
    ) -> None:
        """`offered` describes the actions of a front end that does not have them all."""
        self.offered = offered or {name: action.description for name, action in ACTIONS.items()}
        chosen = {name.lower(): keys for name, keys in (overrides or {}).items()}
        if unknown := sorted(chosen.keys() - ACTIONS.keys()):
            raise UsageError(
                f"[keys] in config.toml has no action {unknown[0]!r}. "
                f"The actions are: {', '.join(ACTIONS)}."
            )
        self._keys = {
            name: _parse(name, chosen.get(name, action.keys)) for name, action in ACTIONS.items()
        }
        taken = {key for name in chosen for key in self._keys[name]}
        for name in (name for name in ACTIONS.keys() - chosen if ACTIONS[name].yields):
            self._keys[name] = tuple(key for key in self._keys[name] if key not in taken)
        if not self._keys["send"]:
            raise UsageError("[keys] in config.toml leaves send without a key. Give it one.")
        self._actions: dict[str, str] = {}
        for name, keys in self._keys.items():
            for key in keys:
                if (other := self._actions.setdefault(key, name)) != name:
                    raise UsageError(
                        f"[keys] in config.toml binds {key} to both {other} and {name}. "
                        'Give one of them another key, or "" for none.'
                    )

    def action(self, key: str) -> str | None:
        return self._actions.get(_normalise(key))

    def unclaimed(self, keybinds: Mapping[str, str]) -> dict[str, str]:
        """Plugins' keys, less those that an action has or that typing needs."""
        wanted = {_normalise(key.lower().replace(" ", "")): line for key, line in keybinds.items()}
        return {
            key: line
            for key, line in wanted.items()
            if _can_bind(key) and key not in self._actions and ("+" in key or key[1:].isdigit())
        }

    def labels(self, action: str) -> list[str]:
        """The action's keys as people write them, such as "Ctrl+J"."""
        return [
            "+".join(_LABELS.get(part, part.capitalize()) for part in key.split("+"))
            for key in self._keys[action]
        ]

    def label(self, action: str) -> str:
        """The action's first key, for a hint. Empty if it has none."""
        return next(iter(self.labels(action)), "")


def _normalise(key: str) -> str:
    *modifiers, base = key.split("+")
    return "+".join([*sorted(modifiers), _SYNONYMS.get(base, base)])


def _can_bind(key: str) -> bool:
    *modifiers, base = key.split("+")
    chord = len(base) == 1 and base.isalnum() and bool(set(modifiers) - {"shift"})
    return set(modifiers) <= set(_MODIFIERS) and (chord or base in _NAMED_KEYS)


def _parse(action: str, text: str) -> tuple[str, ...]:
    keys = tuple(_normalise(key) for key in text.lower().replace(" ", "").split(",") if key)
    for key in keys:
        if not _can_bind(key):
            raise UsageError(
                f"[keys] in config.toml cannot bind {action} to {key!r}. "
                'Write keys like "ctrl+k", "alt+enter" or "f2", with commas between them.'
            )
    return keys
