"""Trying a model for real, in a few small requests."""

import base64
import io
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from engine.errors import TillerError
from engine.protocol.items import (
    Image,
    Item,
    OpaqueBlock,
    SystemItem,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    Usage,
    UserItem,
)
from engine.protocol.stream import Delta, Notice, Retrying, Text, Thinking
from engine.providers.model import Model, Reply, Request, reply_cost
from engine.text import one_line
from tui.doctor.finding import Finding, ok, problem, warning

REQUESTS = 10
_REPLY_TOKENS = 2048  # with room for thinking
_CACHED_TOKENS = 5000  # Some services cache nothing under 4,096.
_CACHED_TOKENS_LOCALLY = 500  # A CPU reads slowly, and its server caches any length.
_SMALL_WINDOW = 16_000
_SYSTEM = SystemItem("You are being tested. Do just what is asked, using the tool when told to.")
_LOOKUP = ToolSpec(
    "lookup",
    "Gives the code number of a word.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_LOOK_UP = UserItem("Call lookup for the word apple. Then tell me its code number.")
_NUMBER = "7319"


class Trial:
    def __init__(self, model: Model) -> None:
        self._model, self._key = model, os.urandom(8).hex()
        self._provider = model.name.partition("/")[0]
        self._deltas: list[Delta] = []
        self._first_delta = 0.0
        self._called: list[Item] = []  # a prompt, its call and the result
        self.spent: float | None = 0

    def estimate(self) -> str:
        """Once the model is prepared."""
        most = Usage(2 * _CACHED_TOKENS + 500 * REQUESTS, _REPLY_TOKENS * REQUESTS)
        opening = f"This sends up to {REQUESTS} small requests to {self._model.name}."
        if (cost := self._model.cost(most)) is None:
            return (
                f"{opening} Its price is unknown: they use at most {most.input_tokens:,} tokens "
                f"in and {most.output_tokens:,} out."
            )
        return f"{opening} They cost {f'at most ${max(cost, 0.01):.2f}' if cost else 'nothing'}."

    async def run(self) -> AsyncIterator[tuple[str, list[Finding]]]:
        checks: dict[str, Callable[[], Awaitable[Finding]]] = {
            "Streaming": self._streaming,
            "Tool call": self._tool_call,
            "Steering": self._steering,
            "Parallel calls": self._parallel_calls,
            "Reasoning replay": self._reasoning,
            "Image": self._image,
            "Caching": self._caching,
            "Window": self._window,
        }
        for title, check in checks.items():
            self._deltas = []
            try:
                finding = await check()
            except TillerError as error:
                finding = problem(str(error), self._way_out(title))
            yield title, [finding, *self._remarks()]
            if title == "Streaming" and finding.level == "problem":
                return  # The rest would fail alike.

    def _way_out(self, title: str) -> str:
        return {
            "Steering": self._setting("strict_alternation = true", of_provider=True),
            "Reasoning replay": self._setting("reasoning_levels = []"),
            "Image": self._setting("images = false"),
        }.get(title, "")

    def _setting(self, line: str, *, of_provider: bool = False) -> str:
        table = f"providers.{self._provider}" if of_provider else f'models."{self._model.name}"'
        return f"In config.toml:\n[{table}]\n{line}"

    def _remarks(self) -> list[Finding]:
        retried = (each for each in self._deltas if isinstance(each, Retrying))
        return [
            *(warning(f"A request was sent again, after: {each.reason}.") for each in retried),
            *(warning(each.text) for each in self._deltas if isinstance(each, Notice)),
        ]

    async def _ask(
        self, items: Sequence[Item], *, tools: bool = False, reasoning: str = "default"
    ) -> Reply:
        def take(deltas: Sequence[Delta]) -> None:
            if any(isinstance(each, Text | Thinking) for each in deltas):
                self._first_delta = self._first_delta or time.monotonic()
            self._deltas += deltas

        items = items if isinstance(items[0], SystemItem) else [_SYSTEM, *items]
        offered = [_LOOKUP] * tools
        request = Request(items, offered, self._key, reasoning, 1, _REPLY_TOKENS)
        reply = await self._model.complete(request, take)
        cost = reply_cost(self._model, reply)
        self.spent = None if cost is None or self.spent is None else self.spent + cost
        if reply.stop in ("refusal", "unknown"):
            raise TillerError(reply.why or "The model declined to answer.")
        return reply

    async def _streaming(self) -> Finding:
        began = time.monotonic()
        reply = await self._ask([UserItem("Count from 1 to 10, on one line.")])
        if not reply.item.text.strip() and reply.stop == "length":
            fix = "If sessions are slow too, lower /thinking."
            return warning(f"It streams, but spent all {_REPLY_TOKENS:,} tokens on thinking.", fix)
        if not reply.item.text.strip():
            return problem("The reply had no text.", "Check the server's chat template.")
        first, whole = self._first_delta - began, time.monotonic() - began
        if reply.usage == Usage():
            return warning("It streams, but counts no tokens. So there is no cost to show.")
        return ok(f"The reply began after {first:.1f} s, and was whole after {whole:.1f} s.")

    async def _tool_call(self) -> Finding:
        reply = await self._ask([_LOOK_UP], tools=True)
        if not reply.item.calls:
            said = one_line(reply.item.text, 100)
            way_out = "Turn on the server's tool calling, or choose a model that has it."
            return problem(f"It called no tool, and said: {said}", way_out)
        self._called = [_LOOK_UP, reply.item, _results(reply)]
        answer = await self._ask(self._called, tools=True)
        if _NUMBER not in answer.item.text.replace(",", ""):
            return warning(f"It called the tool, but then said: {one_line(answer.item.text, 100)}")
        return ok("It called the tool, and used the result.")

    async def _steering(self) -> Finding:
        if not self._called:
            return warning("Not tried, since it called no tool.")
        await self._ask([*self._called, UserItem("Never mind. Say OK.")], tools=True)
        return ok("It takes a message straight after a tool's result.")

    async def _parallel_calls(self) -> Finding:
        if not self._called:
            return warning("Not tried, since it called no tool.")
        prompt = UserItem("Call lookup twice at once, in one reply: for apple, and for pear.")
        if (count := len((await self._ask([prompt], tools=True)).item.calls)) > 1:
            return ok(f"It made {count} calls in one reply.")
        return warning("It made no two calls in one reply. That works, in more requests.")

    async def _reasoning(self) -> Finding:
        prompt = UserItem("Work out the fifth prime. Then call lookup for its English name.")
        reply = await self._ask([prompt], tools=True, reasoning="low")
        if not any(isinstance(each, ThinkingBlock | OpaqueBlock) for each in reply.item.blocks):
            return ok("It showed no reasoning, so there is none to send back.")
        self._deltas = []
        after = _results(reply) if reply.item.calls else UserItem("Say OK.")
        await self._ask([prompt, reply.item, after], tools=True, reasoning="low")
        if any(isinstance(each, Retrying) and not each.delay for each in self._deltas):
            return warning("Its reasoning was refused when sent back. Tiller leaves it out.")
        return ok("Its reasoning was sent back, and accepted.")

    async def _image(self) -> Finding:
        if self._model.refuses("image/png"):
            return ok("Not tried: it is known to take none.")
        prompt = UserItem("What colour is this image? Answer in one word.", images=(_green(),))
        said = (await self._ask([prompt])).item.text
        if "green" in said.lower():
            return ok("It saw the image.")
        return warning(
            f"It did not see the image, and said: {one_line(said, 100)}", self._way_out("Image")
        )

    async def _caching(self) -> Finding:
        free = self._model.cost(Usage(1_000_000)) == 0
        tokens = min(
            _CACHED_TOKENS_LOCALLY if free else _CACHED_TOKENS, self._model.context_window // 2
        )
        rules = " ".join(f"Rule {n} is to be brief and kind." for n in range(tokens // 10))
        items: list[Item] = [SystemItem(f"{self._key} {rules}"), UserItem("Say OK.")]
        first = await self._ask(items)
        usage = (await self._ask([*items, first.item, UserItem("Say OK again.")])).usage
        if read := usage.cache_read_input_tokens:
            return ok(f"{read:,} of {usage.prompt_tokens:,} tokens came from the cache.")
        return warning(
            "It reported no cached tokens for a prompt that it had just read.",
            "" if free else "Long sessions may cost more. Check that a gateway passes caching on.",
        )

    async def _window(self) -> Finding:
        window = self._model.context_window
        if not self._model.knows_window:
            fix = self._setting("context_window = 32768  # the model's own")
            return warning(f"Its window is unknown, so Tiller takes it for {window:,} tokens.", fix)
        if window < _SMALL_WINDOW:
            fix = "Raise it at the server (Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size)."
            return warning(f"{window:,} tokens leave little room for files.", fix)
        return ok(f"{window:,} tokens.")


def _results(reply: Reply) -> ToolResultsItem:
    return ToolResultsItem(tuple(ToolResult(call.id, _NUMBER) for call in reply.item.calls))


def _green() -> Image:
    from PIL.Image import new

    new("RGB", (96, 96), (0, 170, 0)).save(out := io.BytesIO(), "PNG")
    return Image("image/png", base64.b64encode(out.getvalue()).decode())
