"""What a dialog adds when its prompt comes from another session."""

from collections.abc import Sequence

from textual.content import Content

from tui.app.dialogs import rows
from tui.commands.frontend import Origin
from tui.keymap import Keymap
from tui.plaintext import one_line

_ROOMY = 18  # rows; with fewer, the thing to be approved needs them all


def heading(origin: Origin, columns: int, room: int) -> rows.Rows:
    place = f" · {one_line(origin.place)}" if origin.place else ""
    title = one_line(origin.title, max(columns - len(place) - 5, 20))
    lines = [Content.assemble(("From ", "$muted"), (title, "bold $secondary"), (place, "$muted"))]
    for mark, text in (("❯ ", origin.asked), ("", origin.said)):
        if text and room >= _ROOMY - 4:
            most = 2 if room >= _ROOMY and not mark else 1
            lines += rows.paragraph(one_line(mark + text, most * columns - 8), columns)[:most]
    return lines


def hints(usual: Sequence[str], keymap: Keymap, *, typing: bool) -> list[str]:
    """Here the key that cancels decides nothing."""
    cancel, details = keymap.label("cancel"), keymap.label("details")
    kept = [hint for hint in usual if not hint.startswith((cancel, "Esc"))]
    if typing:
        return [*kept, f"{cancel} goes back"]
    return [f"{cancel} leaves it waiting", *[f"{details} goes there"] * bool(details), *kept]
