"""Which hat goes next."""

from typing import NamedTuple

from engine.log.loop_state import LoopState
from engine.protocol.loop import Hat, LoopSpec, Signal

START, RESUME = "task.start", "task.resume"


class Assignment(NamedTuple):
    hat: Hat
    signals: tuple[Signal, ...]  # all that are meant for it
    waiting: tuple[Signal, ...]
    published: tuple[Signal, ...]  # while choosing: about hats that are used up


def matches(pattern: str, topic: str) -> bool:
    wanted, parts = pattern.split("."), topic.split(".")
    same_length = len(wanted) == len(parts)
    return same_length and all(a in ("*", b) for a, b in zip(wanted, parts, strict=True))


def hat_by_id(spec: LoopSpec, hat_id: str | None) -> Hat | None:
    return next((hat for hat in spec.hats if hat.id == hat_id), None)


def route(spec: LoopSpec, signal: Signal) -> Hat:
    """An exact trigger wins over a pattern."""
    if target := hat_by_id(spec, signal.target):
        return target
    hats = () if signal.topic in (START, RESUME) else spec.hats
    exact = [hat for hat in hats if signal.topic in hat.triggers]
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
