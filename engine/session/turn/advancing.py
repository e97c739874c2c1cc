"""What happens next. The actor calls `advance` at the end of every step."""

from functools import partial

from engine.errors import TillerError
from engine.protocol.events import Idle
from engine.protocol.items import AssistantItem, ToolResultsItem
from engine.protocol.settings import Settings
from engine.protocol.stream import Done
from engine.session.history import (
    coaching,
    compaction,
    context,
    job_news,
    looking,
    telling,
    unfinished,
)
from engine.session.parts.briefing import Findings
from engine.session.parts.running import Turn
from engine.session.parts.settings import with_edits
from engine.session.session import Session
from engine.session.turn import (
    approvals,
    hooking,
    interruptions,
    limits,
    open_todos,
    plans,
    queue,
    repeats,
    starting,
    tally,
)
from engine.session.turn.calls import advance_calls
from engine.session.turn.replies import request_reply
from engine.tools.toolbox import FILE_TOOLS

MAX_EXTENSIONS = 3  # by todos, coaching and stop hooks together
_GO_ON = "The interruption is over: the user has asked you to go on from where you stopped."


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
        elif cancel_due or not repeats.start_due(session):
            return


def _advance_turn(session: Session, turn: Turn) -> bool:
    """False if the turn must now wait for its calls."""
    history = session.state.history
    reply = history.last
    steered = any(each.synthetic != "shell" for each in queue.due_steers(session))
    if not turn.equipped:
        turn.wait_for(
            looking.before_turn(session), partial(_equip, session, turn, session.settings)
        )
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


def _equip(session: Session, turn: Turn, before: Settings, found: Findings) -> None:
    """`before` is the settings as they were until the config was read again."""
    turn.equipped = True
    turn.settings = with_edits(turn.settings, before, session.settings, session.state.chosen)
    if found.language_servers:
        session.project.use_language_servers(found.language_servers, session.jobs)
    if not session.parent:
        session.project.offer_tools(session.jobs.warn_once)
    looking.take(session, found)
    telling.fix_system_prompt(session)
    if turn.continues and unfinished.ends_interrupted(session):
        telling.tell_news(session)
        session.record(context.reminder(_GO_ON))


def _looks_after_calls(session: Session, turn: Turn) -> bool:
    """True if the turn must wait for that. After a shell command it never does."""
    history = session.state.history
    match history.items[-2:]:
        case [AssistantItem(calls=calls), ToolResultsItem(results)]:
            saw = {each.tool_use_id for each in results if each.seen}  # such as a patch in `bash`
            named = [c for c in calls if c.id in saw or c.name in FILE_TOOLS]
            if named and history.origins[-1].id not in turn.vetted:
                turn.vetted.add(history.origins[-1].id)
                turn.wait_for(looking.after_calls(session, named), partial(looking.take, session))
    return turn.waiting


def _checks_code(session: Session, turn: Turn) -> bool:
    """True if the turn must wait for that."""
    servers = session.project.language_servers
    if servers and servers.found and turn.checked != turn.replies:
        from engine.session.history import checking

        turn.checked = turn.replies
        checking.check(session, turn, servers)
    return turn.waiting


def _go_on(session: Session, turn: Turn) -> None:
    if not turn.paused:
        if _looks_after_calls(session, turn) or _checks_code(session, turn):
            return
        if (jobs := session.project.tools.jobs).unsettled:
            return turn.wait_for(jobs.settle, lambda _: None)
        limits.nudge_if_stuck(session, turn)
        telling.tell_news(session)
        job_news.tell(session)
        hooking.tell_notes(session, turn)
        queue.deliver_steers(session)
    session.streamed.restart()
    if not hooking.check_prompts(session, turn) and not compaction.start_if_due(session, turn):
        request_reply(session, turn)


def _conclude(session: Session, turn: Turn, reply: AssistantItem) -> None:
    if turn.extensions < MAX_EXTENSIONS and job_news.tell_late_errors(session):
        turn.extensions += 1
    elif not turn.extensions and (advice := open_todos.advice(session, reply)):
        _extend(session, turn, advice)
    elif turn.extensions < MAX_EXTENSIONS and (advice := coaching.advice(session, reply)):
        turn.extensions += 1
        session.record(context.reminder(advice, "coaching"))
    elif not hooking.check_stop(session, turn, partial(_extend_for_hook, session, turn)):
        tally.before_the_end(session, turn, partial(_finish, session, turn.lead_in + reply.text))


def _extend_for_hook(session: Session, turn: Turn, reason: str) -> None:
    _extend(session, turn, f"A stop hook objects to ending here: {reason}")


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
    planned = session.state.mode == "plan" and plans.is_plan(text) and not session.state.queue
    if planned and session.launch.interactive and not session.parent:
        approvals.offer_plan(session, text)


def _wind_down(session: Session) -> None:
    if not session.parent:
        session.project.take_back()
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
    if session.launch.interactive and not session.parent:
        looking.ahead(session)
    session.emit(Idle())
    session.notify("idle", "Tiller is waiting for a message.")
