"""Answers to asks, questions and plans. An open prompt is state, so it outlives the process."""

from functools import partial

from engine.log.files import new_id
from engine.protocol import entries as e
from engine.protocol.commands import Answer
from engine.protocol.items import Option, Question, ToolResult, ToolUseBlock, UserItem, parse_mode
from engine.protocol.views import APPROVE_PLAN, REJECT_PLAN
from engine.session.parts.dialogs import is_yes
from engine.session.parts.modes import after_plan
from engine.session.session import Session
from engine.session.step import Refused, in_thread
from engine.session.turn import calls, starting

_PLAN = Question(
    "Plan",
    "Go ahead with this plan?",
    (Option(APPROVE_PLAN, "Leave plan mode and start"), Option(REJECT_PLAN, "Keep planning")),
)


def offer_plan(session: Session, plan: str) -> None:
    modes = after_plan(session.launch, session.project, session.state)
    session.record(e.QuestionRaised(new_id(), _PLAN, plan=plan, modes=modes))


async def answer(session: Session, command: Answer) -> None:
    if session.dialogs.answer(command.prompt_id, command.value):
        return
    if entry := session.state.prompts.get(command.prompt_id):
        match entry.payload:
            case e.AskRaised() as ask:
                await _answer_ask(session, ask, command.value)
            case e.QuestionRaised(plan=str()) as raised:
                _answer_plan(session, raised, command.value or REJECT_PLAN)
            case e.QuestionRaised() as raised:
                _answer_question(session, raised, command.value)


def _open_call(session: Session, call_id: str | None) -> ToolUseBlock | None:
    return next((call for call in session.state.history.open_calls if call.id == call_id), None)


async def _answer_ask(session: Session, ask: e.AskRaised, value: str | None) -> None:
    if (value or "").strip().lower() == "always" and ask.rules:
        await in_thread(partial(session.project.tools.rules.remember, ask.rules))
    if ask.id not in session.state.prompts:  # The turn has been stopped meanwhile.
        return
    session.record(e.AskResolved(ask.id, is_yes(value)))
    if not (turn := session.running.turn) or not (call := _open_call(session, ask.tool_use_id)):
        return
    if is_yes(value):
        calls.approve(turn, call, ask)
    elif value is None:
        text = "Cancelled: the user dismissed the request, and this call was not run."
        calls.finish(session, turn, ToolResult(call.id, text, True, outcome="cancelled"))
    else:
        reason = value.partition(":")[2].strip()
        text = f"The user denied this call: {reason}" if reason else "The user denied this call."
        calls.finish(session, turn, ToolResult(call.id, text, True, outcome="denied"))


def _answer_question(session: Session, raised: e.QuestionRaised, value: str | None) -> None:
    session.record(e.QuestionResolved(raised.id, value or ""))
    if (turn := session.running.turn) and (call := _open_call(session, raised.tool_use_id)):
        text = "The user dismissed the question without an answer."
        dismissed = ToolResult(call.id, text, True, outcome="cancelled")
        calls.finish(session, turn, ToolResult(call.id, value) if value else dismissed)


def _answer_plan(session: Session, raised: e.QuestionRaised, value: str) -> None:
    session.running.require_free("answer a plan")
    verdict, _, edited = value.partition("\n")
    word, _, name = " ".join(verdict.lower().split()).partition(" ")
    modes = raised.modes or after_plan(session.launch, session.project, session.state)
    chosen = parse_mode(name)
    approved = word == APPROVE_PLAN.lower() and (chosen or not name)
    if approved and chosen and chosen not in modes:
        raise Refused(f"A plan can be carried out in these modes: {', '.join(modes)}.")
    session.record(e.QuestionResolved(raised.id, value))
    if approved:
        if chosen or session.state.mode == "plan":
            session.record(e.ModeSet(chosen or modes[0]))
        text = "The user approved the plan. Carry it out now."
        if edited.strip() not in ("", (raised.plan or "").strip()):
            text = f"The user edited the plan and approved it. Carry out this version:\n\n{edited}"
        starting.begin_turn(
            session, "user", [UserItem(text, "system_reminder", reason="plan_approved")]
        )
    elif value.strip().lower() != REJECT_PLAN.lower():
        starting.begin_turn(session, "user", [UserItem(value)], value)
