"""Choosing the session's model and getting it ready."""

import asyncio
from collections.abc import Callable
from functools import partial

from engine.config.choices import load_choices, save_choice
from engine.config.schema import Config
from engine.faults import explain
from engine.protocol.entries import SettingSet
from engine.protocol.events import LoaderProgress, ModelUnavailable
from engine.protocol.settings import ModelSetting, Settings
from engine.protocol.views import Progress
from engine.providers.model import Model, ModelNotReady, Report
from engine.providers.registry import default_model, open_model
from engine.session import context, setup
from engine.session.dialogs import is_yes, open_dialog
from engine.session.launch import Launch
from engine.session.session import Refused, Session

NO_MODEL = (
    "No model is chosen. Use /model or --model PROVIDER/ID: `local/qwen3.5-4b` needs no key. "
    "With ANTHROPIC_API_KEY or OPENAI_API_KEY set, Tiller picks one by itself."
)


def with_server(name: str, base_url: str | None, now: Settings) -> ModelSetting:
    """Another model of the same provider is on the same server, unless a URL says otherwise."""
    same_provider = name.partition("/")[0].lower() == now.model.partition("/")[0].lower()
    return ModelSetting(name, base_url or (now.base_url if same_provider else None))


def initial_model(launch: Launch, stored: Settings, config: Config) -> ModelSetting:
    if name := launch.model or stored.model:
        return with_server(name, launch.base_url, stored)
    chosen = load_choices().get("model")
    # Of a choice in the app and an edit of the config, the later one wins.
    if isinstance(chosen, dict) and chosen.get("instead_of", "") == (config.model or ""):
        return ModelSetting(str(chosen.get("name", "")), launch.base_url or chosen.get("base_url"))
    return ModelSetting(
        config.model or default_model(config, launch.environ) or "", launch.base_url
    )


def get_model(session: Session, choice: ModelSetting) -> Model:
    key = (choice.model, choice.base_url)
    if key not in session.open_models:
        config, environ = session.workspace.config, session.launch.environ
        session.open_models[key] = open_model(choice.model, config, environ, choice.base_url)
    return session.open_models[key]


def close_unused_models(session: Session) -> None:
    if session.parent or (session.subagents and session.subagents.running):
        return  # Children share their parent's models.
    for key, model in list(session.open_models.items()):
        if model is not session.model:
            session.jobs.start(session.open_models.pop(key).aclose)


def require_model(session: Session) -> Model:
    model = session.model
    if model is None:
        raise Refused(NO_MODEL)
    if download := _unapproved_download(session, model):
        if not session.dialogs:
            load(session)
        name = model.name
        raise Refused(f"{name} needs a download first: {download}. `--model {name}` agrees to it.")
    return model


def select_model(session: Session, choice: ModelSetting, done: Callable[[bool], None]) -> None:
    """Switch, unless the user declines a download. `done` hears which."""
    choice = with_server(choice.model.strip(), choice.base_url, session.state.settings)
    setup.refresh(session)
    model = get_model(session, choice)

    def decided(agreed: bool) -> None:
        if agreed:
            session.log.append(SettingSet(choice), lazily=True)
            session.model = model
            _prepare(session, model, remember=choice)
        if not session.busy:
            close_unused_models(session)
        done(agreed)

    _ask_to_download(session, model, decided)


def load(session: Session) -> None:
    """Get the model ready while the user types."""
    if (model := session.model) and session.launch.interactive and not session.parent:
        _ask_to_download(session, model, lambda yes: _prepare(session, model) if yes else None)


def warm(session: Session) -> None:
    if (model := session.model) and not (
        session.busy or session.loading or model.pending_download()
    ):
        request = context.build_request(session, model, session.state.settings)
        session.jobs.start(partial(model.warm, request))


def stop_loading(session: Session) -> None:
    if session.loading:
        session.loading.close()
        session.loading = None
        session.emit(LoaderProgress(Progress("")))


def progress_reporter(session: Session) -> Report:
    return partial(session.jobs.report, lambda progress: session.emit(LoaderProgress(progress)))


def offer_alternatives(session: Session, error: ModelNotReady) -> None:
    session.emit(ModelUnavailable(str(error), error.alternatives))


def _unapproved_download(session: Session, model: Model) -> str | None:
    approved = {name.lower() for name in session.may_download if name}
    return None if model.name.lower() in approved else model.pending_download()


def _ask_to_download(session: Session, model: Model, then: Callable[[bool], None]) -> None:
    def answered(value: str | None) -> None:
        if is_yes(value):
            session.may_download.add(model.name)
        then(is_yes(value))

    if session.launch.interactive and (download := _unapproved_download(session, model)):
        open_dialog(session, "download", f"Download {model.name}?", download, answered)
    else:
        answered("yes")


def _prepare(session: Session, model: Model, remember: ModelSetting | None = None) -> None:
    def ready(_: None) -> None:
        stop_loading(session)
        warm(session)
        if remember and session.launch.interactive:
            choice = {"name": remember.model, "instead_of": session.workspace.config.model or ""}
            choice |= {"base_url": remember.base_url} if remember.base_url else {}
            session.jobs.start(lambda: asyncio.to_thread(save_choice, "model", value=choice))

    def failed(error: Exception) -> None:
        stop_loading(session)
        if session.turn and session.turn.model is model:
            return  # The turn meets the same fault, and reports it.
        if isinstance(error, ModelNotReady):
            offer_alternatives(session, error)
        else:
            session.notice(explain(error), "error")

    stop_loading(session)
    session.loading = session.new_jobs(failed)
    session.loading.start(lambda: model.prepare(progress_reporter(session)), ready)


def summary_model(session: Session) -> Model:
    settings = session.state.settings
    if not settings.compaction_model:
        return (session.turn and session.turn.model) or require_model(session)
    return get_model(session, with_server(settings.compaction_model, None, settings))
