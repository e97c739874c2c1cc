"""Which hat goes next, and on which backend. Letter case matters in no topic or name."""

from typing import NamedTuple

from engine.config.diagnose import suggestion
from engine.errors import UsageError
from engine.log.loop_state import LoopState
from engine.protocol.loop import SESSION_MODEL, Backend, Hat, LoopSpec, Signal

START, RESUME = "task.start", "task.resume"


class Assignment(NamedTuple):
    hat: Hat
    signals: tuple[Signal, ...]  # all that are meant for it
    waiting: tuple[Signal, ...]
    published: tuple[Signal, ...]  # while choosing: about hats that are used up


def matches(pattern: str, topic: str) -> bool:
    wanted, parts = pattern.casefold().split("."), topic.casefold().split(".")
    same_length = len(wanted) == len(parts)
    return same_length and all(a in ("*", b) for a, b in zip(wanted, parts, strict=True))


def hat_by_id(spec: LoopSpec, hat_id: str | None) -> Hat | None:
    return next((hat for hat in spec.hats if hat.id == hat_id), None)


def hat_called(spec: LoopSpec, name: str) -> Hat | None:
    """People and models know a hat by its name as well as its id."""
    wanted = name.strip().casefold()
    by_id = [hat for hat in spec.hats if hat.id.casefold() == wanted]
    by_name = [hat for hat in spec.hats if hat.name.casefold() == wanted]
    return hat_by_id(spec, name) or next(iter(by_id + by_name), None)


def backend_for(spec: LoopSpec, hat: Hat) -> tuple[str, Backend]:
    name = hat.backend or spec.backend or SESSION_MODEL
    known = {SESSION_MODEL: Backend(), **spec.backends}
    for each in (name, *known):
        if each in known and each.casefold() == name.casefold():
            return each, known[each]
    if "/" not in name:
        advice = f"{suggestion(name, spec.backends)} " if spec.backends else ""
        raise UsageError(
            f"There is no backend {name!r}. {advice}Give a model as PROVIDER/ID, "
            f"or define [loop.backends.{name}] in config.toml."
        )
    return name, Backend(model=name)


def route(spec: LoopSpec, signal: Signal) -> Hat:
    """An exact trigger wins over a pattern."""
    if target := signal.target and hat_called(spec, signal.target):
        return target
    topic = signal.topic.casefold()
    hats = () if topic in (START, RESUME) else spec.hats
    exact = [hat for hat in hats if topic in map(str.casefold, hat.triggers)]
    loose = [hat for hat in hats if any(matches(each, signal.topic) for each in hat.triggers)]
    return (exact or loose or spec.hats)[0]


def assign(loop: LoopState) -> Assignment:
    spec, pending, published = loop.spec, loop.pending or (Signal(RESUME),), list[Signal]()

    def used_up(hat: Hat) -> bool:
        return hat.max_activations is not None and loop.activations[hat.id] >= hat.max_activations

    forced = hat_by_id(spec, loop.next_hat)
    while True:
        hat = forced or route(spec, pending[0])
        own = tuple(each for each in pending if route(spec, each) is hat)
        pending = tuple(each for each in pending if route(spec, each) is not hat)
        if forced or not used_up(hat):
            return Assignment(hat, own, pending, tuple(published))
        dropped = "; ".join(f"{each.topic} {each.payload}".strip() for each in own)
        news = Signal(f"{hat.id}.exhausted", f"{hat.name} has no turns left for: {dropped}")
        if used_up(route(spec, news)):
            news = Signal(news.topic, news.payload, target=spec.hats[0].id)
        published.append(news)
        pending = (*pending, news)
