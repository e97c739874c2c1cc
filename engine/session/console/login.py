"""`/login`: a key comes in through a secret prompt and never touches the log."""

from engine.protocol.settings import ModelSetting
from engine.protocol.views import CommandResult, Report
from engine.providers.keys import store_key_soon
from engine.providers.registry import key_providers
from engine.session.console import settings
from engine.session.session import Session
from engine.session.step import Refused


def login(session: Session, arg: str) -> CommandResult:
    known = key_providers(session.project.config)
    if arg == "list":
        return CommandResult.of(Report(rows=[[name] for name in known]))
    wanted = arg.lower() or session.state.settings.model.partition("/")[0].lower()
    if not (provider := next((name for name in known if name.lower() == wanted), None)):
        raise Refused(f"Use /login with one of: {', '.join(known)}.")

    def stored(notice: str) -> None:
        session.notice(notice)
        if session.models.current is None and known[provider]:
            settings.select_model(session, ModelSetting(known[provider]), lambda _: None)

    def entered(key: str | None) -> None:
        if key and key.strip():
            session.jobs.start(lambda: store_key_soon(provider, key), stored)

    session.dialogs.ask("login", f"Key for {provider}", f"Paste your {provider} API key.", entered)
    return CommandResult("none")
