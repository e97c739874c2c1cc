"""Esc: stop whatever is going on."""

from engine.session import interruptions, messages, models, queue
from engine.session.dialogs import close_dialog
from engine.session.session import Session
from engine.session.user_shell import cancel_shell


def interrupt_jobs(session: Session) -> None:
    """The part of a cancel that does not wait its turn in the mailbox."""
    running = session.user_command
    for jobs in (session.turn and session.turn.jobs, session.compaction, running and running.jobs):
        if jobs:
            jobs.interrupt()


def stop_work(session: Session, cause: str | None = None) -> None:
    interruptions.revoke_driver(session, cause or "cancelled")
    if session.subagents:
        session.subagents.cancel_all()
    for prompt_id in list(session.dialogs):
        close_dialog(session, prompt_id, None)
    if session.turn:
        interruptions.cancel_turn(session, cause)
    elif session.compaction:
        interruptions.stop_compaction(session)
        queue.return_undelivered(session)
    cancel_shell(session)
    messages.cancel_fetches(session)


def cancel(session: Session) -> None:
    stop_work(session)
    interruptions.close_prompts(session)
    queue.return_undelivered(session)
    if session.model and session.model.pending_download():
        models.stop_loading(session)
    session.winding_down = True
