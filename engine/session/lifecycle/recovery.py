"""Opening a session that was killed. Nothing is run again."""

from engine.protocol.entries import Noted, QuestionRaised, ToolFinished, UserShellSet
from engine.session.history import unfinished
from engine.session.parts.prompts import call_behind, request_for
from engine.session.session import Session
from engine.session.turn import starting


def recover(session: Session) -> None:
    if session.log.read_only:
        session.notice(f"This session is read-only. {session.log.read_only}", "warning")
        return
    if command := session.state.user_shell:
        text = "Tiller stopped while this ran, so its outcome is unknown."
        session.record(Noted(f"$ {command}", text, private=True))
        session.record(UserShellSet())
    if (loop := session.state.loop) and not loop.outcome:
        session.features.loops().recover(session, loop)
        return
    streamed = session.streamed.recover()
    state, calls = session.state, session.state.history.open_calls
    unanswered = {call.id for call in calls} - state.finished.keys() - state.started
    waiting = [entry for entry in state.prompts.values() if call_behind(entry) in unanswered]
    handed_over = session.launch.carry_on and streamed
    if handed_over or (waiting and session.launch.interactive):
        for call in calls:
            if call.id in state.started and call.id not in state.finished:
                unknown = unfinished.unfinished_result(session, call, crashed=True)
                session.record(ToolFinished(unknown))
        starting.open_turn(session)
        return

    if session.launch.carry_on and state.queue:
        session.running.wind_down()
    for entry in state.prompts.values():
        if isinstance(entry.payload, QuestionRaised) and entry.payload.plan and not calls:
            session.streamed.clear()
            return
        text = request_for(entry).prompt
        session.notice(f"An earlier prompt was never answered: {text}", "warning")
    last = state.history.last
    unreplied = unfinished.awaits_reply(session) and not unfinished.is_marker(last)
    cut_short = bool(calls or session.streamed.live.blocks() or (streamed and unreplied))
    unfinished.keep_unfinished(session, crashed=True)
    if cut_short:
        unfinished.mark(session, "crash", "Tiller stopped during this turn.")
