"""Esc: stop whatever is going on."""

from engine.session.history import unfinished
from engine.session.session import Session
from engine.session.turn import interruptions, queue, repeats
from engine.session.turn.user_shell import cancel_shell


def stop_work(session: Session, cause: str | None = None) -> None:
    running = session.running
    running.revoke_driver(cause or "cancelled")
    if running.subagents:
        running.subagents.cancel_all()
    session.dialogs.dismiss_all()
    if running.turn:
        interruptions.cancel_turn(session, cause)
    elif running.summary:
        interruptions.stop_summary(session)
        queue.return_undelivered(session)
    cancel_shell(session)


def cancel(session: Session) -> None:
    stop_work(session)
    unfinished.close_prompts(session)
    queue.return_undelivered(session)
    if (model := session.models.current) and model.pending_download():
        session.models.stop_loading()
    repeats.give_way(session)
    session.running.wind_down()
