"""What happens next. The actor calls `advance` at the end of every step."""

from functools import partial

from engine.errors import TillerError
from engine.protocol.events import Idle
from engine.protocol.items import AssistantItem
from engine.protocol.stream import Done
from engine.session.history import compaction, context
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import approvals, hooking, interruptions, limits, queue, starting
from engine.session.turn.calls import advance_calls
from engine.session.turn.replies import request_reply

MAX_TODO_EXTENSIONS = 2
MAX_EXTENSIONS = 3  # by todos and stop hooks together


def advance(session: Session, *, cancel_due: bool) -> None:
    running = session.running
    while not (running.summary or running.leaving):
        if turn := running.turn:
            if turn.waiting or not _advance_turn(session, turn):
                return
        elif running.loop:
            running.loop.advance()
            if running.loop:
                return
        elif session.state.queue and not queue.due(session):
            return  # until the edit is over
        # A cancel that is on its way was meant for the turn that has ended, not for the next.
        elif not (cancel_due or running.busy) and running.take_wind_down():
            _wind_down(session)
        else:
            return


def _advance_turn(session: Session, turn: Turn) -> bool:
    """False if the turn must now wait for its calls."""
    history = session.state.history
    reply = history.last
    steered = any(each.synthetic != "shell" for each in queue.due_steers(session))
    if not turn.equipped:
        turn.wait_for(session.setup.settled, lambda _: _equip(session, turn))
    elif history.open_calls:
        advance_calls(session, turn)
        return not history.open_calls
    elif isinstance(reply, AssistantItem) and not turn.paused and not steered:
        _conclude(session, turn, reply)
    elif limit := limits.exceeded(session, turn):
        interruptions.fail_turn(session, limit)
    else:
        _go_on(session, turn)
    return True


def _equip(session: Session, turn: Turn) -> None:
    turn.equipped = True
    if not session.parent:
        session.project.offer_tools(session.jobs.warn_once)
        if session.setup.take_new_imports():
            context.fix_system_prompt(session, reload=True)


def _go_on(session: Session, turn: Turn) -> None:
    if not turn.paused:
        hooking.add_reminders(session)
        limits.nudge_if_stuck(session)
        context.tell_mode(session)
        queue.deliver_steers(session)
    session.streamed.restart()
    if not hooking.check_prompts(session, turn) and not compaction.start_if_due(session, turn):
        request_reply(session, turn)


def _conclude(session: Session, turn: Turn, reply: AssistantItem) -> None:
    todos = session.state.todos
    left = [todo for todo in todos if todo.status != "completed"]
    # Only a list that changed since the last turn: an old one must not hijack a new request.
    fresh = todos is not session.running.todos_seen and session.mode != "plan"
    if left and fresh and session.launch.chases_todos and turn.extensions < MAX_TODO_EXTENSIONS:
        advice = "These todos are open. Finish them, update the list, or say why you stop:"
        _extend(session, turn, f"{advice}\n{context.todo_lines(left)}")
    elif not hooking.check_stop(session, turn, partial(_extend, session, turn)):
        _finish(session, reply.text)


def _extend(session: Session, turn: Turn, reason: str) -> None:
    if turn.extensions < MAX_EXTENSIONS:
        turn.extensions += 1
        session.record(context.reminder(reason))
    else:
        message = f"A stop hook still objects after {MAX_EXTENSIONS} extensions, so the turn ends."
        session.notice(message, "warning")


def _finish(session: Session, text: str) -> None:
    session.running.end_turn(session.state.todos, done := Done(text))
    session.streamed.clear()
    queue.deliver_steers(session)
    session.stream(done)
    session.notify("done", text[:200])
    planned = session.state.mode == "plan" and text.strip() and not session.state.queue
    if planned and session.launch.interactive and not session.parent:
        approvals.offer_plan(session, text)


def _wind_down(session: Session) -> None:
    if session.state.queue:
        try:
            starting.begin_queued(session)
            return
        except TillerError as error:
            session.notice(f"The queued message has to wait. {error}", "error")
    if session.running.driver:
        session.running.driver.session_is_free()
        return
    session.models.close_unused()
    session.checkpoint_if_due()
    session.emit(Idle())
    session.notify("idle", "Tiller is waiting for a message.")
