"""Making a Session: a new one, a stored one, or a fork."""

from functools import partial
from pathlib import Path

from engine.errors import TillerError
from engine.log.store import LogUnwritable, SessionLog, now_ms
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, Item, ToolResultsItem, UserItem
from engine.protocol.settings import ModelSetting
from engine.session.history import context, snapshots
from engine.session.launch import Launch
from engine.session.lifecycle import jobs, sandboxing, terms
from engine.session.lifecycle.recovery import recover
from engine.session.parts.models import initial_model
from engine.session.parts.modes import starting_mode
from engine.session.parts.project import Project
from engine.session.session import Features, Session
from engine.session.step import Refused, Step
from engine.session.turn import repeats
from engine.surrogates import well_formed


def make_session(
    step: Step,
    launch: Launch,
    log: SessionLog,
    features: Features,
    *,
    keep_items: int | None = None,
    parent: Session | None = None,
    earlier: Session | None = None,
) -> Session:
    """It says and starts nothing until `begin`. It takes over the open models of `earlier`."""
    try:
        agreed = terms.merged(launch, log.state.terms)
        project = (
            parent.project if parent else Project(_folder(launch, log), launch, agreed, log.lineage)
        )
        session = Session(
            step, launch, log, features, project, terms.limits(launch, agreed), parent
        )
        if earlier:
            session.models.take_over(earlier.models)
        choice = initial_model(launch, log.state.settings, project.config)
        if choice.model and (launch.model or not launch.interactive):
            session.models.get(choice)
        if keep_items is not None and not _ends_a_turn(log.state.history.items, keep_items):
            raise Refused(f"The first {keep_items} items do not end on a turn boundary.")
        if not log.path.exists():
            _write_header(session, choice.model, keep_items)
    except BaseException:
        log.close()
        raise
    return session


def make_next(
    session: Session, launch: Launch, log: SessionLog, keep_items: int | None = None
) -> Session:
    """For the same actor."""
    step, features, parent = session.step, session.features, session.parent
    return make_session(
        step, launch, log, features, keep_items=keep_items, parent=parent, earlier=session
    )


def begin(session: Session, start_source: str | None) -> None:
    """`start_source` is for `session_start` hooks. With None they do not run."""
    log, launch = session.log, session.launch
    for warning in log.warnings:
        session.notice(f"Session {log.id}: {warning}", "warning")
    _say_where(session)
    choice = initial_model(launch, log.state.settings, session.project.config)
    try:
        if choice.model:
            session.models.use(session.models.get(choice))
    except TillerError as error:
        session.notice(f"{error} Pick another model with /model.", "error")
    try:
        if log.parent_id:
            log.materialise()
        _apply_launch(session, choice)
        recover(session)
        repeats.resume(session)
    except LogUnwritable as error:
        session.notice(str(error), "error")
    if not session.parent:
        _equip(session, start_source)


def _equip(session: Session, start_source: str | None) -> None:
    """None of this holds up the first frame."""
    session.project.add_own_tools(session.features.own_tools(session))
    session.checkpoint_if_due()
    session.setup.begin(start_source)
    session.models.load(partial(context.warm, session))
    snapshots.learn_folder(session)
    sandboxing.connect(session)
    jobs.connect(session)
    jobs.take_up(session, session.launch.jobs)


def _folder(launch: Launch, log: SessionLog) -> Path:
    stored = log.state.header.cwd if log.state.header else None
    return Path(stored) if stored and Path(stored).is_dir() else launch.cwd.resolve()


def _say_where(session: Session) -> None:
    header, cwd = session.state.header, session.project.cwd
    if cwd != session.launch.cwd.resolve():
        session.notice(f"This session works in {cwd}, not in the current folder.")
    elif header and header.cwd and header.cwd != well_formed(str(cwd)):
        session.notice(f"This session's folder, {header.cwd}, is gone. It works in {cwd} now.")


def _write_header(session: Session, model: str, keep_items: int | None) -> None:
    log, state = session.log, session.state
    parent, tip = log.parent_id, state.leaf
    header = e.Header(
        format_version=e.FORMAT_VERSION,
        session_id=log.id,
        parent_session_id=parent,
        parent_tip_entry_id=tip,
        model=model,
        created_at_ms=now_ms(),
        cwd=str(session.project.cwd),
        masked=True,
        owner_session_id=session.parent.log.id if session.parent else None,
    )
    log.append(e.HeaderWritten(header), lazily=True)
    if keep_items is not None and keep_items < len(state.history.items):
        log.append(e.BranchMoved(keep_items), lazily=True)
        log.append(e.TodosSet(()), lazily=True)
    mode = starting_mode(session.launch, session.project)
    if parent is None and not session.launch.mode and mode != "ask":
        log.append(e.ModeSet(mode), lazily=True)


def _ends_a_turn(items: list[Item], count: int) -> bool:
    if not 0 <= count < len(items):
        return count == len(items)
    last, following = items[count - 1] if count else None, items[count]
    answered = isinstance(last, AssistantItem) and not last.calls
    prompted = isinstance(following, UserItem) and not isinstance(last, ToolResultsItem)
    return not count or answered or prompted


def _apply_launch(session: Session, choice: ModelSetting) -> None:
    log, settings, mode = session.log, session.state.settings, session.launch.mode
    if log.read_only:
        return
    terms.save(session, terms.merged(session.launch, session.state.terms))
    if (choice.model, choice.base_url) != (settings.model, settings.base_url):
        log.append(e.SettingSet(choice), lazily=True)
    if session.state.is_newly_imported:
        log.append(e.ModeSet(starting_mode(session.launch, session.project)))
    elif mode and mode != session.state.mode:
        log.append(e.ModeSet(mode), lazily=True)
