"""What happens next. The actor calls `advance` at the end of every step."""

from engine.errors import TillerError
from engine.protocol.events import Idle
from engine.protocol.items import AssistantItem
from engine.protocol.stream import Done
from engine.session import approvals, compaction, context, interruptions, models, queue, starting
from engine.session.calls import advance_calls
from engine.session.replies import request_reply
from engine.session.session import Session, Turn

MAX_TODO_EXTENSIONS = 2


def advance(session: Session) -> None:
    while not session.compaction:
        if turn := session.turn:
            if turn.requesting or not _advance_turn(session, turn):
                return
        elif session.winding_down:
            _wind_down(session)
        else:
            return


def _advance_turn(session: Session, turn: Turn) -> bool:
    """False if the turn must now wait for its calls."""
    history = session.state.history
    if history.open_calls:
        advance_calls(session, turn)
        return not history.open_calls
    reply = history.last
    steered = any(each.kind == "steer" and not each.synthetic for each in session.state.queue)
    if isinstance(reply, AssistantItem) and not turn.paused and not steered:
        if not _extend_for_todos(session, turn):
            _finish(session, reply.text)
        return True
    if not turn.paused:
        context.tell_mode(session)
        queue.deliver_steers(session)
    session.reset_live()
    if not compaction.start_if_due(session, turn):
        request_reply(session, turn)
    return True


def _extend_for_todos(session: Session, turn: Turn) -> bool:
    """Only a list that changed since the last turn: an old one must not hijack a new request."""
    todos = session.state.todos
    left = [todo for todo in todos if todo.status != "completed"]
    stale = todos is session.todos_seen or session.state.mode == "plan"
    if not left or stale or turn.extensions >= MAX_TODO_EXTENSIONS:
        return False
    turn.extensions += 1
    advice = "These todos are open. Finish them, update the list, or say why you stop:"
    session.record(context.reminder(f"{advice}\n{context.todo_lines(left)}"))
    return True


def _finish(session: Session, text: str) -> None:
    interruptions.stop_turn(session)
    session.clear_live()
    queue.deliver_steers(session)
    session.stream(Done(text))
    session.notify("done", text[:200])
    planned = session.state.mode == "plan" and text.strip() and not session.state.queue
    if planned and session.launch.interactive:
        approvals.offer_plan(session, text)


def _wind_down(session: Session) -> None:
    session.winding_down = False
    if session.state.queue:
        try:
            starting.begin_queued(session)
            return
        except TillerError as error:
            session.notice(f"The queued message has to wait. {error}", "error")
    models.close_unused_models(session)
    session.emit(Idle())
    session.notify("idle", "Tiller is waiting for a message.")
