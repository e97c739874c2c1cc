"""What to send differently after a refusal. Each remedy can be used only once."""

import re
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from engine.providers.failures import Failure
from engine.providers.model import Request
from engine.providers.traits import EFFORTS
from engine.providers.wires.base import Wire
from engine.providers.wires.chat import Chat

# What a request works without, and how a refusal names it. The least missed come first.
_OPTIONAL = {
    "prompt_cache_key": "prompt_cache_key",
    "response_format": "response.format|json.schema|grammar",
    "eager_input_streaming": "eager_input_streaming",
    "reasoning.summary": r"reasoning\.summary|reasoning summar",
    "thinking.display": r"thinking\S*\.display",
    "include": r"""["'`]include\b|encrypted content is not supported""",
    "stream_options": "stream_options|include_usage",
    "cache_control": "cache_control",
    "system.cache_control": "cache_control",
    "output_config": r"output_config|\beffort\b",
    "reasoning_effort": r"reasoning.?effort|\b(thinking|reasoning)\b",
    "reasoning": r"\breasoning(_effort)?\b|\bthinking\b",
    "thinking": r"\bthinking\b",
}
_OUTPUT_LIMIT = (
    r"> (\d+), which is the maximum allowed number of output|at most (\d+) completion tokens"
    r"|max_\w*tokens\D{0,60}(?:less than or equal to|<=|range\D{0,30}\[1,)\D{0,3}(\d+)"
)
_NO_TOOLS = r"not support tools|support tool use|tools param requires|enable-auto-tool-choice"
_LACKS_REASONING = r"missing .?reasoning_content|reasoning_content.{0,40}(missing|passed back)"
_TOOL = r"schema for function '([\w-]+)'|^.*(?:tools|function_declarations)[.\[](\d+)\b"


class Remedy(NamedTuple):
    wire: Wire
    notice: str = ""  # for a loss that the user would otherwise wonder about


def remedy_for(failure: Failure, wire: Wire, request: Request) -> Remedy | None:
    traits = wire.traits
    match failure.cause:
        case "images" if traits.images:
            # Otherwise one picture in the history would end the session.
            return Remedy(_with(wire, images=False))
        case "media":
            return _without_media(wire, request)
        case "many_images" if oldest := wire.oldest_media(request.items):
            return Remedy(replace(wire, refused_media=wire.refused_media | oldest))
        case "search" if traits.searches and request.tools and request.may_search:
            return Remedy(_with(wire, searches=False))
        case "reasoning" if (
            traits.always_reasoning and "reasoning_content" not in wire.refused_fields
        ):
            return Remedy(_without(wire, "reasoning_content"))
        case "refused" | "not_found" | "unsupported":
            for find in (_for_tools, _for_output, _for_level, _for_field):
                if remedy := find(failure.said, wire, request):
                    return remedy
            if failure.status in (400, 422) and failure.cause == "refused":
                return _without_media(wire, request)  # the likeliest cause that goes unnamed
    return None


def _with(wire: Wire, **traits: object) -> Wire:
    return replace(wire, traits=structs.replace(wire.traits, **traits))


def _without(wire: Wire, field: str) -> Wire:
    return replace(wire, refused_fields=wire.refused_fields | {field})


def _without_media(wire: Wire, request: Request) -> Remedy | None:
    if suspects := wire.suspect_media(request.items):
        return Remedy(replace(wire, refused_media=wire.refused_media | suspects))
    return None


def _for_tools(said: str, wire: Wire, request: Request) -> Remedy | None:
    if not (tools := wire.offered(request.tools)):
        return None
    if re.search(_NO_TOOLS, said):
        return Remedy(
            _with(wire, tools=False),
            f"The server takes no tools for {wire.model_id}, so it can chat but cannot read, "
            "edit or run anything. Choose another model with /model for that.",
        )
    if "non-empty for object" in said and wire.traits.open_objects:
        return Remedy(_with(wire, open_objects=False))
    if "eager_input_streaming" in said:  # Every tool has it, so they would go one by one.
        return None
    if re.search("schema|parameters", said) and (found := re.search(_TOOL, said)):
        for index, tool in enumerate(tools):
            if found[1] == tool.name.lower() or found[2] == str(index):
                refused = replace(wire, refused_tools=wire.refused_tools | {tool.name})
                return Remedy(refused, f"The server refuses {tool.name}, so it is left out.")
    return None


def _for_output(said: str, wire: Wire, request: Request) -> Remedy | None:
    if found := re.search(_OUTPUT_LIMIT, said):
        limit, known = int(found[found.lastindex or 0]), wire.traits.refused_over
        if limit and (known is None or limit < known):
            return Remedy(_with(wire, refused_over=limit))
    if "max_completion_tokens" in said and wire.sends("max_tokens", request):
        return Remedy(_without(wire, "max_tokens")) if isinstance(wire, Chat) else None
    return None


def _for_level(said: str, wire: Wire, request: Request) -> Remedy | None:
    level = wire.traits.effort(request.reasoning)
    if not level or not re.search("effort|thinking|think value|unsupported value", said):
        return None
    if not re.search(rf"""["'`]{level}\b|(level|effort|value):? {level}\b""", said):
        return None
    listed = said.partition("supported values are")[2]
    left = [each for each in EFFORTS if each != level and f"'{each}'" in listed]
    efforts = tuple(each for each in wire.traits.efforts if each != level)
    narrowed = _with(wire, efforts=tuple(each for each in efforts if each in left) or efforts)
    instead = narrowed.traits.effort(request.reasoning) or "default"
    return Remedy(narrowed, f"{wire.model_id} has no reasoning level {level}: using {instead}.")


def _for_field(said: str, wire: Wire, request: Request) -> Remedy | None:
    if re.search(_LACKS_REASONING, said):
        return None if wire.traits.always_reasoning else Remedy(_with(wire, always_reasoning=True))
    for field, named in _OPTIONAL.items():
        if re.search(named, said) and wire.sends(field, request):
            return Remedy(_without(wire, field))
    return None
