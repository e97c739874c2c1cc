"""What a model can take, from config or else from its name."""

import re
from typing import get_args

from engine.config.models import Effort, ModelConfig
from engine.protocol.base import Data
from engine.providers.endpoint import Endpoint
from engine.providers.search import offers_search

EFFORTS: tuple[Effort, ...] = get_args(Effort)
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"

_COMMON: tuple[Effort, ...] = ("low", "medium", "high")
_BUDGETED = r"claude-(3-7|(sonnet|opus|haiku)-4(-[015])?(-\d{8})?$)"
# The first match wins.
_EFFORTS_BY_NAME: tuple[tuple[str, tuple[Effort, ...]], ...] = (
    (_BUDGETED, ("none", *_COMMON)),
    (r"claude-3|(chat)?gpt-[34]", ()),
    (r"claude-\w+-4-6", (*_COMMON, "max")),
    (r"claude-|gpt-6.*-(astra|sol)", (*_COMMON, "xhigh", "max")),
    (r"gpt-6", EFFORTS),
    (r"gpt-5\.1", ("none", *_COMMON)),
    (r"gpt-5\.", ("none", *_COMMON, "xhigh")),
    (r"gpt-5|gemini-", ("minimal", *_COMMON)),
    (r"o\d|gpt-oss", _COMMON),
)
_PATCHES = r"gpt-([5-9]|\d\d+(?<!35))|codex-"
_LONG_OUTPUT = r"claude-[a-z]+-(4-[6-9]|[5-9])\b"
_SMALL = r"(?<![\w.])([0-4](\.\d+)?b|\d{3}m)(?![a-z\d])"  # by its parameters, as in `llama3.2:3b`
_TEXT_ONLY = r"gpt-3|gpt-oss|o[13]-mini|deepseek-(chat|reasoner|r1)"


class Traits(Data):
    images: bool = True
    pdfs: bool = True
    efforts: tuple[Effort, ...] = ("none", *_COMMON)
    reasons: bool = False  # known to reason, so summaries can be asked for at the default level
    budgeted: bool = False  # takes a thinking budget in tokens instead of an effort
    searches: bool = False  # is offered its provider's web search
    patches: bool = False  # is offered `apply_patch`
    tools: bool = True
    small: bool = False  # gets the short prompt, few tools and coaching
    open_objects: bool = True  # takes a schema of an object that lists no properties
    always_reasoning: bool = False  # needs `reasoning_content` on every reply, even empty
    max_output: int | None = None  # tokens, for a wire on which a limit must be given
    refused_over: int | None = None  # the limit on output that a refusal has named

    def effort(self, level: str) -> Effort | None:
        """The nearest level that the model has. None leaves the choice to the server."""
        if level not in EFFORTS or not self.efforts:
            return None
        ranks: dict[str, int] = {effort: rank for rank, effort in enumerate(EFFORTS)}
        return min(self.efforts, key=lambda own: (abs(ranks[own] - ranks[level]), -ranks[own]))

    def takes(self, media_type: str) -> bool:
        media_type = media_type.lower()
        return self.pdfs if media_type == PDF else self.images and media_type in IMAGE_TYPES


def traits_of(endpoint: Endpoint, model_id: str, config: ModelConfig) -> Traits:
    # Clouds write `us.anthropic.claude-x-20250101-v1:0` and `claude-x@20250101`.
    name = re.sub(r".*/|.*anthropic\.|-v\d+:\d+$", "", model_id.lower()).replace("@", "-")
    efforts = config.reasoning_levels
    if efforts is None:
        efforts = next((own for match, own in _EFFORTS_BY_NAME if re.match(match, name)), None)
    patches = bool(re.match(_PATCHES, name))
    sees = not re.match(_TEXT_ONLY, name)
    # Few compatible servers know the `file` part of Chat Completions.
    reads_files = endpoint.wire != "openai-chat" or endpoint.host in (
        "api.openai.com",
        "openrouter.ai",
    )
    return Traits(
        images=sees if config.images is None else config.images,
        pdfs=sees and reads_files if config.pdfs is None else config.pdfs,
        efforts=("none", *_COMMON) if efforts is None else efforts,
        reasons=bool(efforts),
        budgeted=bool(re.match(_BUDGETED, name)),
        open_objects=endpoint.provider != "gemini" and not name.startswith("gemini-"),
        always_reasoning="deepseek" in f"{endpoint.provider} {endpoint.host} {name}",
        max_output=128_000 if re.search(_LONG_OUTPUT, name) else None,
        small=bool(re.search(_SMALL, name)) if config.short_prompt is None else config.short_prompt,
        searches=offers_search(endpoint),
        patches=patches if config.apply_patch is None else config.apply_patch,
    )
