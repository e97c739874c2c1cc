"""Making a Session: a new one, a stored one, or a fork."""

from functools import partial
from pathlib import Path

from engine.errors import TillerError
from engine.log.store import LogUnwritable, SessionLog, now_ms
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, Item, ToolResultsItem, UserItem
from engine.protocol.settings import ModelSetting
from engine.providers.model import Model
from engine.session import drafts, models, outside, setup, snapshots, terms
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.recovery import recover
from engine.session.session import Refused, Session
from engine.session.subagent_tools import subagent_tools
from engine.session.workspace import Workspace


def make_session(
    desk: Desk,
    launch: Launch,
    log: SessionLog,
    open_models: dict[tuple[str, str | None], Model],
    keep_items: int | None = None,
    parent: Session | None = None,
) -> Session:
    try:
        agreed = terms.merged(launch, log.state.terms)
        workspace = (
            parent.workspace
            if parent
            else Workspace(_folder(launch, log), launch, agreed, log.lineage)
        )
        session = Session(desk, launch, log, workspace, parent)
        session.open_models = open_models
        for warning in log.warnings:
            session.notice(f"Session {log.id}: {warning}", "warning")
        _say_where(session)
        choice = models.initial_model(launch, log.state.settings, session.workspace.config)
        _open_model(session, choice)
        if not log.path.exists():
            _write_header(session, choice.model, keep_items)
        terms.enforce(session, agreed)
        try:
            _apply_launch(session, choice, agreed)
            drafts.load_draft(session)
            recover(session)
        except LogUnwritable as error:
            session.notice(str(error), "error")
    except BaseException:
        log.close()
        raise
    if not parent:
        _equip(session)
    return session


def _equip(session: Session) -> None:
    """None of this holds up the first frame."""
    tools = session.workspace.tools
    session.own_tools = subagent_tools(session)
    tools.jobs.on_end = partial(session.jobs.report, partial(outside.deliver, session, "job"))
    session.checkpoint_if_due()
    setup.refresh(session)
    models.load(session)
    snapshots.learn_folder(session)
    if not session.log.read_only:
        snapshots.finish_restore(session)
    if session.launch.interactive:
        session.jobs.start(tools.probe_sandbox, lambda _: None)


def _folder(launch: Launch, log: SessionLog) -> Path:
    stored = log.state.header.cwd if log.state.header else None
    return Path(stored) if stored and Path(stored).is_dir() else launch.cwd.resolve()


def _say_where(session: Session) -> None:
    header, cwd = session.state.header, session.workspace.cwd
    if cwd != session.launch.cwd.resolve():
        session.notice(f"This session works in {cwd}, not in the current folder.")
    elif header and header.cwd and Path(header.cwd) != cwd:
        session.notice(f"This session's folder, {header.cwd}, is gone. It works in {cwd} now.")


def _open_model(session: Session, choice: ModelSetting) -> None:
    try:
        session.model = models.get_model(session, choice) if choice.model else None
    except TillerError as error:
        if session.launch.model or not session.launch.interactive:
            raise
        session.notice(f"{error} Pick another model with /model.", "error")


def _write_header(session: Session, model: str, keep_items: int | None) -> None:
    log, state = session.log, session.state
    parent, tip = log.parent_id, state.leaf
    if keep_items is not None and not _ends_a_turn(state.history.items, keep_items):
        raise Refused(f"The first {keep_items} items do not end on a turn boundary.")
    header = e.Header(
        format_version=e.FORMAT_VERSION,
        session_id=log.id,
        parent_session_id=parent,
        parent_tip_entry_id=tip,
        model=model,
        created_at_ms=now_ms(),
        cwd=str(session.workspace.cwd),
        owner_session_id=session.parent.log.id if session.parent else None,
    )
    log.append(e.HeaderWritten(header), lazily=parent is None)
    if keep_items is not None and keep_items < len(state.history.items):
        log.append(e.BranchMoved(keep_items))
        log.append(e.TodosSet(()))
    if parent is None and not session.launch.mode and session.workspace.config.mode != "ask":
        log.append(e.ModeSet(session.workspace.config.mode), lazily=True)


def _ends_a_turn(items: list[Item], count: int) -> bool:
    if not 0 <= count < len(items):
        return count == len(items)
    last, following = items[count - 1] if count else None, items[count]
    answered = isinstance(last, AssistantItem) and not last.calls
    prompted = isinstance(following, UserItem) and not isinstance(last, ToolResultsItem)
    return not count or answered or prompted


def _apply_launch(session: Session, choice: ModelSetting, agreed: e.Terms) -> None:
    log, settings, mode = session.log, session.state.settings, session.launch.mode
    if log.read_only:
        return
    terms.save(session, agreed)
    if (choice.model, choice.base_url) != (settings.model, settings.base_url):
        log.append(e.SettingSet(choice), lazily=True)
    if mode and mode != session.state.mode:
        log.append(e.ModeSet(mode), lazily=True)
