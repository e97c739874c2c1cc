"""Commands about the front end itself."""

import asyncio

from engine.config.choices import save_choice
from engine.errors import UsageError
from engine.markup.blocks import code_blocks
from themes.loader import AUTO, theme_choices
from tui.commands import wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu, Preview, named
from tui.plaintext import one_line

_FOLLOWS = "follows the terminal's background"
_THEME_SAMPLE = """\
--- a/course.py
+++ b/course.py
@@ -1,3 +1,3 @@
 def steer(heading: int) -> str:  # degrees
-    return f"hold {heading}"
+    return f"turn to {heading % 360}"
 print(steer(450))
"""


async def theme(ui: Frontend, name: str) -> None:
    before = ui.theme_name()
    if not (name := name or await _pick_theme(ui) or ""):
        return ui.use_theme(before)
    known = theme_choices()
    near = named(name, known)
    if len(near) > 1 and (own := f"tiller-{name.lower()}") in known:  # `dark` or `light`
        near = [own]
    try:
        ui.use_theme(near[0] if len(near) == 1 else name)
    except UsageError:
        ui.use_theme(before)
        raise
    await asyncio.to_thread(save_choice, "theme", value=ui.theme_name())
    now = ui.theme_name()
    ui.say(f"The theme now {_FOLLOWS}." if now == AUTO else f"The theme is now {now}.")


async def _pick_theme(ui: Frontend) -> str | None:
    async def preview(name: str) -> Preview:
        try:
            ui.use_theme(name)
        except UsageError as error:
            return Preview(str(error))
        return Preview(_THEME_SAMPLE, "diff")

    now = ui.theme_name()
    rows = [Choice(name, name, _FOLLOWS * (name == AUTO), name == now) for name in theme_choices()]
    return await ui.pick(Menu("Theme", rows, searchable=True, preview=preview))


async def copy(ui: Frontend, _: str) -> None:
    if not (reply := ui.last_reply()):
        return ui.say("There is no reply to copy yet.")
    parts = [Preview(reply, "markdown")]
    rows = [Choice("0", "The whole reply")]
    for code in code_blocks(reply):
        size = wording.plural(len(code.splitlines()), "line")
        rows.append(Choice(str(len(parts)), one_line(code, 50), size))
        parts.append(Preview(code, "code"))

    async def preview(index: str) -> Preview:
        return parts[int(index)]

    picked = "0" if len(parts) == 1 else await ui.pick(Menu("Copy what?", rows, preview=preview))
    if picked:
        await ui.copy(parts[int(picked)].text)
