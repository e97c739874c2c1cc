"""A session's models: which one is chosen, which are open, and getting them ready."""

import asyncio
from collections.abc import Callable
from functools import partial

from engine.config.choices import load_choices, save_choice
from engine.config.schema import Config
from engine.faults import explain
from engine.protocol.events import LoaderProgress, ModelUnavailable
from engine.protocol.settings import ModelSetting, Settings
from engine.protocol.views import Progress
from engine.providers.model import Model, ModelNotReady
from engine.providers.registry import default_model, open_model
from engine.session.launch import Launch
from engine.session.parts.dialogs import Dialogs, is_yes
from engine.session.parts.project import Project
from engine.session.parts.running import Running
from engine.session.step import JobGroup, Refused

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


class Models:
    """Those that are open are shared with children, and passed on to the next session."""

    def __init__(
        self,
        jobs: JobGroup,
        launch: Launch,
        project: Project,
        dialogs: Dialogs,
        running: Running,
        parent: "Models | None",
    ) -> None:
        self._jobs, self._launch, self._project, self._dialogs = jobs, launch, project, dialogs
        self._step, self._running, self._borrowed = jobs.step, running, bool(parent)
        self._open: dict[ModelSetting, Model] = parent._open if parent else {}
        self._may_download = {launch.model}  # naming a model is a yes to fetching it
        self._loading: JobGroup | None = None
        self.current: Model | None = None
        self.tool_tokens = 0  # of the tool list that it was last sent

    def take_over(self, earlier: "Models") -> None:
        self._open = earlier._open
        self._may_download |= earlier._may_download

    def get(self, choice: ModelSetting) -> Model:
        if choice not in self._open:
            config, environ = self._project.config, self._launch.environ
            self._open[choice] = open_model(choice.model, config, environ, choice.base_url)
        return self._open[choice]

    def provide(self, model: Model) -> None:
        """One that no provider has."""
        self._open.setdefault(ModelSetting(model.name), model)

    def use(self, model: Model) -> None:
        self.current = model

    def note_tools(self, tokens: int) -> None:
        self.tool_tokens = tokens

    def require(self) -> Model:
        if (model := self.current) is None:
            raise Refused(NO_MODEL, "no_model")
        if download := self._unapproved_download(model):
            if not self._dialogs.requests:
                self.load()
            name = model.name
            way_out = f"`--model {name}` agrees to it."
            raise Refused(f"{name} needs a download first: {download}. {way_out}", "no_model")
        return model

    def agree_to(self, model: Model, then: Callable[[bool], None]) -> None:
        """`then` hears whether it may be used: the user can decline a download."""

        def answered(value: str | None) -> None:
            if is_yes(value):
                self._may_download.add(model.name)
            then(is_yes(value))

        if self._launch.interactive and (download := self._unapproved_download(model)):
            self._dialogs.ask("download", f"Download {model.name}?", download, answered)
        else:
            answered("yes")

    def load(self, then: Callable[[], None] = lambda: None) -> None:
        """Get the current one ready while the user types."""
        if (model := self.current) and self._launch.interactive and not self._borrowed:
            self.agree_to(model, lambda yes: self.prepare(model, then) if yes else None)

    @property
    def loading(self) -> bool:
        return bool(self._loading)

    def prepare(self, model: Model, then: Callable[[], None]) -> None:
        def ready(_: None) -> None:
            self.stop_loading()
            then()

        def failed(error: Exception) -> None:
            self.stop_loading()
            if (turn := self._running.turn) and turn.model is model:
                return  # The turn meets the same fault, and reports it.
            if isinstance(error, ModelNotReady):
                self.offer_alternatives(error)
            else:
                self._step.notice(explain(error), "error")

        self.stop_loading()
        self._loading = JobGroup(self._step, failed)
        self._loading.start(partial(model.prepare, self.report_progress), ready)

    def stop_loading(self) -> None:
        if self._loading:
            self._loading.close()
            self._loading = None
            self._step.emit(LoaderProgress(Progress("")))

    def remember(self, choice: ModelSetting) -> None:
        """For the sessions to come."""
        if self._launch.interactive:
            saved = {"name": choice.model, "instead_of": self._project.config.model or ""}
            saved |= {"base_url": choice.base_url} if choice.base_url else {}
            self._jobs.start(lambda: asyncio.to_thread(save_choice, "model", value=saved))

    def report_progress(self, progress: Progress) -> None:
        self._jobs.report(self._step.emit, LoaderProgress(progress))

    def offer_alternatives(self, error: ModelNotReady) -> None:
        self._step.emit(ModelUnavailable(str(error), error.alternatives))

    def close_unused(self) -> None:
        for choice, model in [] if self._borrowed or self._running.now else [*self._open.items()]:
            if model is not self.current:
                self._jobs.start(self._open.pop(choice).aclose)

    async def aclose(self) -> None:
        if not self._borrowed:
            await asyncio.gather(*(model.aclose() for model in self._open.values()))

    def _unapproved_download(self, model: Model) -> str | None:
        approved = {name.lower() for name in self._may_download if name}
        return None if model.name.lower() in approved else model.pending_download()
