"""The mistakes that a loop's settings can make between them."""

import re
from collections.abc import Iterator

from engine.config.diagnose import near_miss
from engine.config.source import Keys
from engine.errors import UsageError
from engine.loop.routing import RESUME, START, backend_for, route
from engine.protocol.loop import COORDINATOR, LoopSpec, Signal

_OF_RALPH = re.compile(r'(?:\bralph|RALPH_BIN\}?"?) (emit|wave|tools(?: skill| interact)?)\b')
_SERVED = ("emit", "tools")


def faults(spec: LoopSpec) -> Iterator[tuple[Keys, str]]:
    """Each with the keys of the setting that is to blame."""
    if not spec.completion_promise or "\n" in spec.completion_promise:
        yield ("completion_promise",), "The completion promise must be one line, such as DONE."
    owners: dict[str, str] = {}
    for hat in spec.hats:
        try:
            backend_for(spec, hat)
        except UsageError as error:
            yield ("hats", hat.id, "backend") if hat.backend else ("backend",), str(error)
        if hat.id.casefold() == COORDINATOR and hat is not spec.hats[0]:
            yield ("hats", hat.id), f"`{COORDINATOR}` is the coordinator's id. Rename that hat."
        for trigger in hat.triggers:
            keys, topic = ("hats", hat.id, "triggers"), trigger.casefold()
            if trigger.split() != [trigger]:
                yield keys, f"The trigger {trigger!r} must be one word, such as build.done."
            elif topic in (START, RESUME):
                advice = "Give it another trigger, and name that in `starting_event`."
                fault = f"The hat {hat.id} cannot take `{trigger}`, which is the coordinator's."
                yield keys, f"{fault} {advice}"
            elif (owner := owners.setdefault(topic, hat.id)) != hat.id:
                yield keys, f"The hats {owner} and {hat.id} both take `{trigger}`. Keep one."


def dead_ends(spec: LoopSpec) -> list[str]:
    """A topic that all but matches a trigger would go to the coordinator without a word."""
    triggers = [trigger for hat in spec.hats for trigger in hat.triggers]
    published = (topic for hat in spec.hats for topic in (*hat.publishes, hat.default_publishes))
    return [
        f"No hat takes `{topic}`; did you mean `{close}`?"
        for topic in dict.fromkeys(filter(None, (spec.starting_event, *published)))
        if topic not in (START, *spec.required_events)
        and route(spec, Signal(topic)).id == COORDINATOR
        and (close := near_miss(topic, triggers, cutoff=0.88))
    ]


def ralph_commands(spec: LoopSpec) -> list[str]:
    """Those that the model is told to run."""
    texts = (spec.objective, *spec.guardrails, *(hat.instructions for hat in spec.hats))
    return sorted({command for text in texts for command in _OF_RALPH.findall(text)})


def lacking_commands(spec: LoopSpec) -> list[str]:
    lacking = ", ".join(f"`ralph {each}`" for each in ralph_commands(spec) if each not in _SERVED)
    return [f"The model is told to run {lacking}, which Tiller lacks."] if lacking else []
