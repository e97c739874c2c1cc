"""The points in a turn at which hooks have their say."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.protocol.items import AssistantItem, UserItem
from engine.session.history import context
from engine.session.history.in_use import agent_of, hooks_for
from engine.session.parts.dialogs import is_yes
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import interruptions

if TYPE_CHECKING:
    from engine.extensions.hooks import PromptCheck


def check_prompts(session: Session, turn: Turn) -> bool:
    """Put the next message that the model has yet to see to `user_prompt` hooks. True if so."""
    if session.parent:
        return _greet_subagent(session, turn)
    if not (hooks := hooks_for(session, "user_prompt")):
        return False
    history = session.state.history
    unseen = context.unanswered_from(history.items)
    for index, item in enumerate(history.items[unseen:], unseen):
        if (
            isinstance(item, UserItem)
            and item.typed
            and history.origins[index].id not in turn.vetted
        ):
            turn.vetted.add(history.origins[index].id)
            turn.wait_for(
                partial(hooks.user_prompt, item.text), partial(_checked, session, turn, index)
            )
            return True
    return False


def _greet_subagent(session: Session, turn: Turn) -> bool:
    if (agent := agent_of(session)) is None or agent in turn.vetted:
        return False
    turn.vetted.add(agent)
    if hooks := hooks_for(session, "subagent_start", agent):
        turn.wait_for(hooks.subagent_start, lambda text: turn.note(text) if text else None)
    return bool(hooks)


def _checked(session: Session, turn: Turn, index: int, check: "PromptCheck") -> None:
    def answered(value: str | None) -> None:
        if not is_yes(value):
            interruptions.withdraw(session, index, "That message was not sent.")
            return
        if hooks := session.project.hooks:
            hooks.excuse_failed()
        _checked(session, turn, index, replace(check, unchecked=None))

    if check.block:
        interruptions.withdraw(session, index, f"A hook blocked that message: {check.block}")
    elif check.unchecked and session.launch.interactive:
        text = f"{check.unchecked}\n\nA yes also holds for this session's later messages."
        session.dialogs.ask("hook", "Send the message unchecked?", text, turn.until(answered))
    elif check.unchecked:
        why = f"{check.unchecked} Mend or remove the hook."
        interruptions.withdraw(
            session, index, f"That message was not sent, since it was not checked. {why}"
        )
    elif check.context:
        session.record(context.reminder(check.context))


def check_stop(session: Session, turn: Turn, extend: Callable[[str], None]) -> bool:
    """Ask `stop` hooks, once per reply, whether the turn may end. True if they are being asked."""
    reply_id, agent = session.streamed.after, agent_of(session)
    if (session.parent and not agent) or reply_id in turn.vetted:  # A loop's iteration has none.
        return False
    if not (hooks := hooks_for(session, "subagent_stop" if agent else "stop", agent)):
        return False
    turn.vetted.add(reply_id)
    reply = session.state.history.last
    text = turn.lead_in + reply.text if isinstance(reply, AssistantItem) else ""
    ask = partial(hooks.stop, "success", turn.extensions > 0, text)
    turn.wait_for(ask, lambda reason: extend(reason) if reason else None)
    return True


def tell_notes(session: Session, turn: Turn) -> None:
    """What hooks have said to the model since the last request."""
    for note in turn.take_notes():
        session.record(context.reminder(note))
    if not session.parent and (greeting := session.setup.take_greeting()):
        session.record(context.reminder(greeting))
