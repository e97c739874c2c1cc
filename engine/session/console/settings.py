"""Settings, the mode, the name and the todo list."""

from collections.abc import Callable

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol import settings as s
from engine.protocol.base import tag_of
from engine.protocol.entries import ModeSet, Renamed, SettingSet, TodosSet
from engine.protocol.events import AppliedSetting, SettingChanged
from engine.protocol.items import MODES, parse_mode
from engine.session import views
from engine.session.history import context, looking, telling
from engine.session.parts.models import with_server
from engine.session.session import Session
from engine.session.step import Elsewhere, Refused

MAX_NAME = 64


async def set_setting(session: Session, command: c.Set) -> None:
    await Elsewhere(session.setup.reread)
    if isinstance(setting := command.setting, s.ReloadPrompt):
        looking.take(session, await Elsewhere(looking.at_instructions(session)))

    def reply(ok: bool, message: str) -> None:
        applied = AppliedSetting(command.id, tag_of(setting), ok, message, views.view(session))
        session.emit(SettingChanged(applied))

    def switched(agreed: bool) -> None:
        reply(agreed, _model_message(session) if agreed else "The model was not changed.")

    try:
        if isinstance(setting, s.ModelSetting):
            select_model(session, setting, switched)
        else:
            reply(True, apply_setting(session, setting))
    except TillerError as error:
        reply(False, str(error))


def select_model(session: Session, choice: s.ModelSetting, done: Callable[[bool], None]) -> None:
    """Switch, unless the user declines a download. `done` hears which."""
    choice = with_server(choice.model.strip(), choice.base_url, session.state.settings)
    models = session.models
    model = models.get(choice)

    def ready() -> None:
        context.warm(session)
        models.remember(choice)

    def decided(agreed: bool) -> None:
        if agreed:
            session.log.append(SettingSet(choice), lazily=True)
            models.use(model)
            models.prepare(model, ready)
        models.close_unused()
        done(agreed)

    models.agree_to(model, decided)


def _model_message(session: Session) -> str:
    when = ", from the next turn" if session.running.turn else ""
    return f"The model is {session.state.settings.model}{when}."


def apply_setting(session: Session, setting: s.Setting) -> str:
    match setting:
        case s.ReloadPrompt():
            session.running.require_free("reload the instructions")
            if session.state.history.items:
                telling.fix_system_prompt(session, reload=True)
            return "The instructions were read again."
        case s.ReasoningLevel():
            level = setting.level.strip().lower()
            setting = s.ReasoningLevel("none" if level == "off" else level)
            if setting.level not in s.REASONING_LEVELS:
                known = ", ".join(s.REASONING_LEVELS)
                raise Refused(f"{level!r} is not a reasoning level. Use one of: {known}.")
            session.log.append(SettingSet(setting), lazily=True)
            return f"The reasoning level is {setting.level}."
        case s.CompactionModel(model=str(name)) | s.GrantWorkerModel(model=name):
            session.models.get(with_server(name, None, session.state.settings))
    session.log.append(SettingSet(setting), lazily=True)
    return f"{tag_of(setting)} is set."


def set_mode(session: Session, command: c.SetMode) -> None:
    if (mode := parse_mode(command.mode)) is None:
        session.notice(f"{command.mode!r} is not one of {', '.join(MODES)}. Using ask.", "warning")
    session.record(ModeSet(mode or "ask"))


def rename(session: Session, command: c.Rename) -> None:
    name = " ".join(command.name.splitlines()).strip()
    if not 1 <= len(name) <= MAX_NAME:
        raise Refused(f"A name has 1 to {MAX_NAME} characters.")
    session.record(Renamed(name))


def set_todos(session: Session, command: c.SetTodos) -> None:
    session.record(TodosSet(command.items, by_tool=command.told))
