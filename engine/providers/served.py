"""What a server says about its own models."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from engine.protocol.base import Data
from engine.providers.endpoint import Endpoint

Get = Callable[[str], Awaitable[Any]]  # the JSON at a URL, or None


class ServedModel(Data):
    id: str = ""
    owned_by: str | None = None
    max_input_tokens: int | None = None  # Anthropic
    max_tokens: int | None = None  # likewise, of output
    max_model_len: int | None = None  # vLLM
    context_length: int | None = None  # OpenRouter, Ollama
    context_window: int | None = None  # Groq
    max_context_length: int | None = None  # Mistral
    name: str | None = None  # Ollama's id

    @property
    def window(self) -> int | None:
        sizes = self.max_input_tokens, self.max_model_len, self.context_length, self.context_window
        return next((size for size in (*sizes, self.max_context_length) if size and size > 0), None)


async def served_models(endpoint: Endpoint, get: Get) -> list[ServedModel]:
    paging = "?limit=1000" if endpoint.wire == "anthropic" else ""
    return _rows(await get(endpoint.url(f"/models{paging}")), "data")


class Limits(Data):
    window: int | None = None
    output: int | None = None
    trims: bool = False  # It cuts a longer prompt without a word.


async def served_limits(endpoint: Endpoint, model_id: str, get: Get) -> Limits:
    root = endpoint.base_url.removesuffix("/v1")
    models = [] if endpoint.provider == "ollama" else await served_models(endpoint, get)
    if endpoint.provider == "ollama" or any(model.owned_by == "library" for model in models):
        # Only a loaded model has a window, usually far below what it was trained for.
        loaded = _rows(await get(f"{root}/api/ps"), "models")
        names = (model_id, f"{model_id}:latest")
        return Limits(next((m.window for m in loaded if m.name in names), None), trims=True)
    if any(model.owned_by == "llamacpp" for model in models):
        match await get(f"{root}/props"):
            case {"default_generation_settings": {"n_ctx": int(size)}} if size > 0:
                return Limits(size)
    model = next((model for model in models if model.id == model_id), ServedModel())
    return Limits(model.window, max(model.max_tokens or 0, 0) or None)


async def served_window(endpoint: Endpoint, model: ServedModel, get: Get) -> int | None:
    if endpoint.provider == "ollama" or model.owned_by in ("library", "llamacpp"):
        return (await served_limits(endpoint, model.id, get)).window
    return model.window


def _rows(document: Any, key: str) -> list[ServedModel]:
    rows = document.get(key) if isinstance(document, dict) else document  # Together's is bare.
    return [_row(row) for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _row(row: dict[str, Any]) -> ServedModel:
    """Servers give these names to values of every type. An odd one costs only itself."""
    known = {}
    for name in row.keys() & ServedModel.__struct_fields__:
        with suppress(ValueError, msgspec.ValidationError):
            alone = msgspec.convert({name: row[name]}, ServedModel, strict=False)
            known[name] = getattr(alone, name)
    return ServedModel(**known)
