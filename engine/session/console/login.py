"""`/login`: a key comes in through a secret prompt and never touches the log."""

from engine.protocol.settings import ModelSetting
from engine.protocol.views import CommandResult
from engine.providers.keys import store_key_soon
from engine.providers.registry import key_providers
from engine.session import models
from engine.session.dialogs import open_dialog
from engine.session.session import Refused, Session


def login(session: Session, arg: str) -> CommandResult:
    known = key_providers(session.workspace.config)
    if arg == "list":
        return CommandResult("output", "\n".join(known))
    wanted = arg.lower() or session.state.settings.model.partition("/")[0].lower()
    if not (provider := next((name for name in known if name.lower() == wanted), None)):
        raise Refused(f"Use /login with one of: {', '.join(known)}.")

    def stored(notice: str) -> None:
        session.notice(notice)
        if session.model is None and known[provider]:
            models.select_model(session, ModelSetting(known[provider]), lambda _: None)

    def entered(key: str | None) -> None:
        if key and key.strip():
            session.jobs.start(lambda: store_key_soon(provider, key), stored)

    open_dialog(session, "login", f"Key for {provider}", f"Paste your {provider} API key.", entered)
    return CommandResult("none")
