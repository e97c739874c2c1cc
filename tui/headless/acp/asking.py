"""The session's prompts and the commands' menus, as choices in the editor."""

import os
from collections.abc import Sequence

from engine.protocol.views import REJECT_PLAN, PromptRequest, plan_approval
from tui.commands.menus import Menu
from tui.headless.acp import content
from tui.headless.acp.content import Json
from tui.headless.acp.editor import Editor, Option
from tui.headless.acp.updates import Updates
from tui.plaintext import one_line, visible

_MOST_CHOICES = 30
_NONE, _OWN_WORDS = "tiller:none", "tiller:words"


class Asking:
    def __init__(self, editor: Editor, updates: Updates) -> None:
        self._editor, self._updates = editor, updates

    async def prompt(self, request: PromptRequest, cwd: str) -> str | None:
        if request.kind == "confirm":
            return await self._confirm(request, cwd)
        if request.plan is not None:
            modes = request.modes or (None,)
            options = [
                Option(plan_approval(m, None), f"Start in {m or 'the usual'} mode") for m in modes
            ]
            options.append(Option(REJECT_PLAN, "Keep planning", "reject_once"))
            return await self._put(request.title, [_prose(request.plan)], options, "switch_mode")
        choices = request.question.options if request.question else ()
        options = [
            Option(o.label, ": ".join(filter(None, (o.label, o.description)))) for o in choices
        ]
        options += [Option(_OWN_WORDS, "Type an answer")] * self._editor.takes_forms
        options.append(Option(_NONE, "Answer in the chat", "reject_once"))
        chosen = await self._put(request.title, [_prose(request.prompt)], options)
        if chosen == _OWN_WORDS:
            chosen = await self._editor.words(request.prompt)
        return "" if chosen == _NONE else chosen

    async def menu(self, menu: Menu) -> str | None:
        choices = [*menu.choices, *(await menu.load() if menu.load else ())][:_MOST_CHOICES]
        options = [Option(c.value, one_line(f"{c.label} {c.detail}")) for c in choices]
        about = [_prose(menu.intro)] * bool(menu.intro) + [content.shown(menu.details)] * bool(
            menu.details
        )
        chosen = await self._put(
            menu.title, about, [*options, Option(_NONE, "Cancel", "reject_once")]
        )
        return None if chosen == _NONE else chosen

    async def _confirm(self, request: PromptRequest, cwd: str) -> str | None:
        options = [Option("y", "Allow once" if request.tool else "Yes")]
        if request.rules:
            always = f"Always allow {visible(', '.join(request.rules))}"
            options.append(Option("always", always, "allow_always"))
        options.append(Option("n", "Deny" if request.tool else "No", "reject_once"))
        body = content.changes(request.diff or "", cwd).get("content")
        body = body or [content.whole(visible(request.command or request.diff or request.prompt))]
        body += [_prose(why)] if (why := request.protected_why or request.why) else []
        if call := self._updates.calls.get(request.call_id or ""):
            return await self._editor.choose(call | {"content": body}, options)
        return await self._put(request.title, body, options)

    async def _put(
        self, title: str, body: list[Json], options: Sequence[Option], kind: str = "other"
    ) -> str | None:
        """An editor asks only about calls, so this is shown as one."""
        call = {"toolCallId": f"ask-{os.urandom(6).hex()}", "title": one_line(title), "kind": kind}
        self._updates.announce(call)
        try:
            return await self._editor.choose(call | {"content": body}, options)
        finally:
            self._updates.settle(call["toolCallId"], "completed")


def _prose(text: str) -> Json:
    return {"type": "content", "content": content.text(text)}
