"""What a server asks of the user, put as questions: one for each field of its form."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

from engine.protocol.items import Option, Question
from engine.text import one_line, printable

Ask = Callable[[Question], Awaitable[str | None]]  # None if it is cancelled
Action = Literal["accept", "decline", "cancel"]
Json = Mapping[str, Any]

MOST_FIELDS = 30
_DECLINE = Option("Decline", "Tell the server no")
_SKIP = Option("Leave it out")


class _Ended(Exception):
    def __init__(self, action: Action) -> None:
        self.action = action


class Form:
    def __init__(self, server: str, message: str, ask: Ask) -> None:
        self._header = f"The MCP server {server} asks"
        self._message, self._ask = printable(message)[:4000], ask

    async def visit(self, url: str) -> Action:
        """The address is shown whole, and is the user's to open."""
        try:
            await self._choose(f"Open this address to go on:\n{one_line(url, 4000)}", "Done")
        except _Ended as ended:
            return ended.action
        return "accept"

    async def fill(self, schema: Json) -> tuple[Action, dict[str, Any] | None]:
        fields, required = schema.get("properties") or {}, schema.get("required") or ()
        if len(fields) > MOST_FIELDS:
            return "decline", None
        try:
            while True:
                given = {n: await self._field(n, f, n in required) for n, f in fields.items()}
                given = {name: value for name, value in given.items() if value is not None}
                shown = "\n".join(f"{one_line(n)}: {_shown(v)}" for n, v in given.items())
                choices = ("Send", "Start again") if fields else ("Accept",)
                if await self._choose(shown, *choices) == choices[0]:
                    return "accept", given
        except _Ended as ended:
            return ended.action, None

    async def _answer(self, text: str, options: list[Option], multi: bool = False) -> str:
        prompt = f"{self._message}\n\n{text}".strip()
        answer = await self._ask(Question(self._header, prompt, (*options, _DECLINE), multi))
        if answer is None or _DECLINE.label in answer.split(", "):
            raise _Ended("cancel" if answer is None else "decline")
        return answer

    async def _choose(self, text: str, *labels: str) -> str:
        while (answer := await self._answer(text, list(map(Option, labels)))) not in labels:
            pass  # Other words are no yes.
        return answer

    async def _field(self, name: str, field: Json, required: bool) -> Any:
        multi = field.get("type") == "array"
        values = _choices(field.get("items") or {} if multi else field)
        if not values and field.get("default") is not None:
            values = {_shown(field["default"]): field["default"]}
        options = [*map(Option, values), *[_SKIP] * (not required)]
        about = ": ".join(filter(None, (field.get("title") or name, field.get("description"))))
        problem = ""
        while True:
            answer = await self._answer(f"{one_line(about, 600)}{problem}", options, multi)
            if answer == _SKIP.label and not required:
                return None
            if multi:
                value = [
                    value for label, value in values.items() if f", {label}, " in f", {answer}, "
                ]
            else:
                value = values[answer] if answer in values else _typed(answer, field)
            if not (fault := _fault(value, field)):
                return value
            problem = f"\nThat will not do: {fault}."


def _choices(field: Json) -> dict[str, Any]:
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    titled = field.get("oneOf") or field.get("anyOf") or ()
    values = field.get("enum") or [each.get("const") for each in titled]
    titles = field.get("enumNames") or [each.get("title") for each in titled] or values
    return {
        one_line(str(title or value)): value for title, value in zip(titles, values, strict=False)
    }


def _typed(answer: str, field: Json) -> Any:
    if field.get("type") in ("number", "integer"):
        with suppress(ValueError):
            return json.loads(answer, parse_constant=str)
    return answer


def _fault(value: Any, field: Json) -> str | None:
    from jsonschema import Draft202012Validator as Validator

    # A form's fields are flat. A reference would have the validator fetch an address.
    flat = json.loads(
        json.dumps(field), object_hook=lambda o: {k: v for k, v in o.items() if k[:1] != "$"}
    )
    error = next(Validator(flat, format_checker=Validator.FORMAT_CHECKER).iter_errors(value), None)
    return error and one_line(error.message)


def _shown(value: Any) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 600)
