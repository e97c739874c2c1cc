"""Settings, the mode, the name and the todo list."""

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol import settings as s
from engine.protocol.base import tag_of
from engine.protocol.entries import ModeSet, Renamed, SettingSet, TodosSet
from engine.protocol.events import AppliedSetting, SettingChanged
from engine.protocol.items import MODES, parse_mode
from engine.session import context, models, views
from engine.session.session import Refused, Session

MAX_NAME = 64


def set_setting(session: Session, command: c.Set) -> None:
    setting = command.setting

    def reply(ok: bool, message: str) -> None:
        applied = AppliedSetting(command.id, tag_of(setting), ok, message, views.view(session))
        session.emit(SettingChanged(applied))

    def switched(agreed: bool) -> None:
        reply(agreed, _model_message(session) if agreed else "The model was not changed.")

    try:
        if isinstance(setting, s.ModelSetting):
            models.select_model(session, setting, switched)
        else:
            reply(True, apply_setting(session, setting))
    except TillerError as error:
        reply(False, str(error))


def _model_message(session: Session) -> str:
    when = ", from the next turn" if session.turn else ""
    return f"The model is {session.state.settings.model}{when}."


def apply_setting(session: Session, setting: s.Setting) -> str:
    match setting:
        case s.ReloadPrompt():
            session.require_idle("reload the instructions")
            if session.state.history.items:
                context.fix_system_prompt(session, reload=True)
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
            models.get_model(session, models.with_server(name, None, session.state.settings))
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
    session.record(TodosSet(command.items))
