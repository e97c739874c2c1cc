"""Web search that a provider runs itself, and the blocks that it leaves in the history."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from engine.protocol.items import (
    AssistantItem,
    Block,
    Item,
    OpaqueBlock,
    SystemItem,
    TextBlock,
    ToolUseBlock,
    UserItem,
)
from engine.providers.endpoint import Endpoint

# Anthropic has a block for the call and one for its result. OpenAI has one for both.
CALL, RESULT, WHOLE = "server_tool_use", "web_search_tool_result", "web_search_call"

_VENDOR_HOSTS = {"anthropic": "api.anthropic.com", "openai": "api.openai.com"}


def offers_search(endpoint: Endpoint) -> bool:
    if endpoint.wire not in _VENDOR_HOSTS:
        return False
    chosen = endpoint.options.web_search
    return endpoint.host == _VENDOR_HOSTS[endpoint.wire] if chosen is None else chosen


def searched_for(queries: Sequence[object]) -> str:
    words = "; ".join(" ".join(str(query).split()) for query in queries if query)
    return f"Searched the web for {words[:300]}" if words else "Searched the web"


def search_kind(block: Block) -> str | None:
    kind = block.opaque.get("type") if isinstance(block, OpaqueBlock) and block.opaque else None
    return kind if kind in (CALL, RESULT, WHOLE) else None


def searches_made(item: AssistantItem) -> int:
    """Those that are charged for: not a failure, nor opening a page that was found."""

    def charged(block: Block) -> bool:
        fields = block.opaque or {}
        if search_kind(block) == WHOLE:
            action = (fields.get("action") or {}).get("type", "search")
            return action == "search" and fields.get("status") != "failed"
        return search_kind(block) == RESULT and not isinstance(fields.get("content"), dict)

    return sum(map(charged, item.blocks))


def is_paused(item: Item) -> bool:
    """Whether a reply stopped in the middle of its searching, to go on with no new prompt."""
    last = item.blocks[-1:] if isinstance(item, AssistantItem) else ()
    return any(search_kind(block) in (CALL, RESULT) for block in last)


def repair_searches(items: Sequence[Item], searcher: str | None) -> Iterator[Item]:
    """Keep the searches of the provider that can search now, if they ended or still can."""
    whole = _whole_searches(items)
    for at, item in enumerate(items):
        if not isinstance(item, AssistantItem) or not any(map(search_kind, item.blocks)):
            yield item
        elif any(search_kind(block) and block.provider != searcher for block in item.blocks):
            # Reasoning and citations are valid only beside the searches that they refer to.
            plain = (b for b in item.blocks if isinstance(b, TextBlock | ToolUseBlock))
            yield AssistantItem(tuple(replace(b, provider=None, opaque=None) for b in plain))
        else:
            kept = (
                b for b in item.blocks if search_kind(b) in (None, WHOLE) or (at, _id(b)) in whole
            )
            yield replace(item, blocks=tuple(kept))


def _id(block: Block) -> str:
    fields = block.opaque or {}
    return str(fields.get("tool_use_id") or fields.get("id"))


def _whole_searches(items: Sequence[Item]) -> set[tuple[int, str]]:
    """By position and id. A call may get its result in the next reply, unless the user speaks."""
    whole: set[tuple[int, str]] = set()
    waiting: dict[str, int] = {}
    for at, item in enumerate(items):
        if isinstance(item, UserItem | SystemItem):
            waiting = {}
        elif isinstance(item, AssistantItem):
            calls = {_id(block): at for block in item.blocks if search_kind(block) == CALL}
            results = {_id(block) for block in item.blocks if search_kind(block) == RESULT}
            for id, called_at in (waiting | calls).items():
                if id in results:
                    whole |= {(called_at, id), (at, id)}
            waiting = {id: at for id in calls if id not in results}
    return whole | {(at, id) for id, at in waiting.items()}
