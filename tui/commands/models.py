"""Choosing the model, its key and how hard it thinks."""

from collections.abc import Sequence
from dataclasses import replace

from engine.errors import TillerError
from engine.protocol.commands import Continue
from engine.protocol.events import ModelUnavailable
from engine.protocol.queries import ModelsQuery
from engine.protocol.settings import REASONING_LEVELS, ModelSetting
from engine.protocol.views import ModelChoice
from tui.commands import wording
from tui.commands.frontend import Frontend, in_engine, listed
from tui.commands.menus import Choice, Menu, named
from tui.plaintext import one_line


async def model(ui: Frontend, name: str) -> None:
    if name:
        return await (_use(ui, ModelChoice(name)) if "/" in name else _model_named(ui, name))
    known: list[ModelChoice] = []

    async def load() -> list[Choice]:
        known.extend(await ui.session.query(ModelsQuery(detect=True), list[ModelChoice]))
        return _rows(ui, sorted(known, key=lambda choice: not choice.ready))

    menu = Menu(
        "Model",
        intro="Prices are per million tokens, in and out. Type PROVIDER/ID for any other model.",
        searchable=True,
        load=load,
        free_text=_typed_model,
    )
    await _pick_and_use(ui, menu, known)


async def _model_named(ui: Frontend, part: str) -> None:
    """Those that can be used now come first. With several, the user picks."""
    known = await ui.session.query(ModelsQuery(detect=True), list[ModelChoice])
    names = named(part, [each.name for each in known if each.ready])
    names = names or named(part, [each.name for each in known])
    found = [each for each in known if each.name in names]
    if len(found) > 1:
        menu = Menu(f"Which {one_line(part, 40)}?", _rows(ui, found), searchable=len(found) > 9)
        await _pick_and_use(ui, menu, found)
    else:
        await _use(ui, found[0] if found else ModelChoice(part))


async def login(ui: Frontend, provider: str) -> None:
    if provider:
        await in_engine(ui, "login", provider)
    else:
        await _hosted_model(ui)


async def thinking(ui: Frontend, level: str) -> None:
    if not level:
        now = ui.session.conversation.view.reasoning_level
        levels = [Choice(each, each, current=each == now) for each in REASONING_LEVELS]
        level = await ui.pick(Menu("How hard should the model think?", levels)) or ""
    if level:
        await in_engine(ui, "thinking", level)


async def first_run(ui: Frontend) -> None:
    """Ask until the user has taken one of the ways to a model, or backs out."""
    menu = Menu(
        "Choose a model to begin",
        [
            Choice("local", "Run a model on this machine", "free and private; one download"),
            Choice("key", "Paste an API key", "Anthropic, OpenAI, Gemini and more"),
            Choice("server", "Use a running server", "Ollama or llama.cpp"),
        ],
        intro="/model changes it at any time.",
        unprompted=True,
    )
    ways = {"local": _local_model, "key": _hosted_model, "server": _server_model}
    while not ui.session.conversation.view.model and (way := await ui.pick(menu)):
        menu = replace(menu, unprompted=False, start=way)
        try:
            if await ways[way](ui):
                return
        except TillerError as error:
            ui.say(str(error), "error")


async def offer_alternatives(ui: Frontend, event: ModelUnavailable) -> None:
    rows = _rows(ui, event.alternatives)
    menu = Menu("Use another model?", rows, intro=event.message, unprompted=True)
    if await _pick_and_use(ui, menu, event.alternatives) and ui.session.conversation.interrupted:
        ui.session.send(Continue())


async def _hosted_model(ui: Frontend) -> bool:
    """The session goes on from here: it asks for the key, then picks a model if it has none."""
    names = await listed(ui, "login", "list")
    menu = Menu("Whose API key is it?", [Choice(name, name) for name in names])
    if provider := await ui.pick(menu):
        await login(ui, provider)
    return provider is not None


async def _local_model(ui: Frontend) -> bool:
    known = await ui.session.query(ModelsQuery(), list[ModelChoice])
    local = [choice for choice in known if choice.name.startswith("local/")]
    if not local:
        raise TillerError("No local model runs on this machine. Use a key or a server.")
    return await _pick_and_use(ui, Menu("Which local model?", _rows(ui, local)), local)


async def _server_model(ui: Frontend) -> bool:
    known = await ui.session.query(ModelsQuery(), list[ModelChoice])
    detected = await ui.session.query(ModelsQuery(detect=True), list[ModelChoice])
    served = [choice for choice in detected if choice not in known]
    if not served:
        raise TillerError(
            "No Ollama or llama.cpp server answered. Start one and try again, or run "
            "tiller -m openai-chat/MODEL --base-url URL for a server elsewhere."
        )
    return await _pick_and_use(ui, Menu("Which model?", _rows(ui, served)), served)


async def _pick_and_use(ui: Frontend, menu: Menu, choices: Sequence[ModelChoice]) -> bool:
    if picked := await ui.pick(menu):
        await _use(ui, next((each for each in choices if each.name == picked), ModelChoice(picked)))
    return picked is not None


async def _use(ui: Frontend, choice: ModelChoice) -> None:
    applied = await ui.session.set(ModelSetting(choice.name, choice.base_url))
    ui.say(applied.message or f"The model is now {applied.view.model}.")


def _typed_model(text: str) -> Choice | None:
    provider, _, id = text.partition("/")
    return Choice(text, text, "as typed") if provider and id else None


def _rows(ui: Frontend, choices: Sequence[ModelChoice]) -> list[Choice]:
    now = ui.session.conversation.view.model
    return [Choice(each.name, each.name, _describe(each), each.name == now) for each in choices]


def _describe(choice: ModelChoice) -> str:
    window = f"{wording.tokens(choice.context_window)} context" if choice.context_window else ""
    prices = [_price(each) for each in (choice.input_price, choice.output_price) if each]
    return wording.facts(window, " / ".join(prices) if len(prices) == 2 else "", choice.note)


def _price(dollars: float) -> str:
    whole, point, cents = f"{dollars:.3g}".partition(".")
    return f"${whole}{point}{cents and cents.ljust(2, '0')}"
