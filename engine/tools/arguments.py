"""Reads a call's arguments against its tool's schema.

Models bring the habits of other agents: their names for an argument, and values as strings of JSON.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from engine.surrogates import well_formed_json

Json = dict[str, Any]

# Each line names one thing. Letter case, `_` and `-` never matter.
_SYNONYMS = """
    path file_path file filename absolute_path target_file notebook_path dir_path directory
    working_directory workdir cwd working_dir dir_path directory
    command cmd
    content contents file_text text
    old_string old_str old_text old
    new_string new_str new_text new
    replace_all allow_multiple
    pattern regex query glob_pattern
    glob include include_pattern file_pattern
    ignore_case i case_insensitive
    literal fixed_strings
    context c context_lines
    limit head_limit max_results
    background run_in_background is_background
    unsandboxed dangerously_disable_sandbox
    include_ignored no_ignore
    session_id shell_id bash_id
    url uri
    task prompt
    agent subagent_type agent_type
    prompt question
    multi multi_select multiple
"""
_JSON_TYPES = {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number"}
_DEEPEST = 16


def _folded(name: str) -> str:
    return re.sub(r"[_\s-]", "", name).lower()


_GROUPS = [set(map(_folded, line.split())) for line in _SYNONYMS.strip().splitlines()]


class Stray(NamedTuple):
    """An argument that the schema does not have."""

    name: str
    inside: str  # such as "todos[0].", or empty
    known: tuple[str, ...]  # the names that its place takes

    def __str__(self) -> str:
        return f"`{self.inside}{self.name[:60]}`"

    @property
    def meant(self) -> str | None:
        from engine.config.diagnose import near_miss

        return _meant(self.name, self.known) or near_miss(self.name, self.known, cutoff=0.7)


class Schema:
    """As much of a JSON schema as says which names and types go where. It may be malformed."""

    def __init__(self, node: object, root: object = None) -> None:
        self._root = node if root is None else root
        self._forms = list(self._alternatives(node, set()))
        self._types = {kind for form in self._forms for kind in _as_list(form.get("type"))}
        self._properties: dict[str, list[object]] = {}
        for form in self._forms:
            for name, part in _as_dict(form.get("properties")).items():
                self._properties.setdefault(name, []).append(part)

    def fitted(self, value: Any, aliases: Mapping[str, str] = {}, depth: int = 0) -> Any:
        """The value with the schema's names and types, where it is plain what was meant."""
        if depth > _DEEPEST or not self._forms:
            return value
        value = self._typed(value)
        if isinstance(value, list):
            item = self._item()
            return [item.fitted(each, aliases, depth + 1) for each in value]
        if not isinstance(value, dict):
            return value
        return {
            name: self._property(name).fitted(each, aliases, depth + 1)
            for name, each in self._renamed(value, aliases).items()
        }

    def strays(self, value: Any, inside: str = "") -> Iterator[Stray]:
        if isinstance(value, list) and self._forms:
            item = self._item()
            for index, each in enumerate(value):
                yield from item.strays(each, f"{inside.removesuffix('.')}[{index}].")
        elif isinstance(value, dict):
            for name, each in value.items():
                if name in self._properties:
                    yield from self._property(name).strays(each, f"{inside}{name}.")
                elif each is not None and self._is_closed(is_root=not inside):
                    yield Stray(name, inside, tuple(self._properties))

    def _alternatives(self, node: object, followed: set[str]) -> Iterator[Json]:
        if not isinstance(node, dict):
            return
        yield node
        if isinstance(link := node.get("$ref"), str) and link not in followed:
            followed.add(link)
            target = self._root
            for step in link.split("/")[1:]:
                target = _as_dict(target).get(step)
            yield from self._alternatives(target, followed)
        for key in ("allOf", "anyOf", "oneOf"):
            for part in parts if isinstance(parts := node.get(key), list) else ():
                yield from self._alternatives(part, followed)

    def _any_of(self, parts: list[object]) -> "Schema":
        return Schema({"anyOf": parts} if parts else None, self._root)

    def _property(self, name: str) -> "Schema":
        return self._any_of(self._properties.get(name, []))

    def _item(self) -> "Schema":
        return self._any_of([form["items"] for form in self._forms if "items" in form])

    def _is_closed(self, is_root: bool) -> bool:
        """JSON Schema allows other names by default, but servers then drop them unsaid."""
        extras = [form.get("additionalProperties") for form in self._forms]
        if any(extra not in (None, False) for extra in extras):
            return False
        if any("patternProperties" in form for form in self._forms):
            return False
        takes_nothing = is_root and any("properties" in form for form in self._forms)
        return bool(self._properties) or takes_nothing or False in extras

    def _renamed(self, given: Json, aliases: Mapping[str, str]) -> Json:
        if not self._is_closed(is_root=False):
            return given
        renamed: Json = {}
        for name, value in given.items():
            ours = name
            if name not in self._properties and value is not None:
                ours = _meant(aliases.get(name, name), tuple(self._properties)) or name
                if renamed.get(ours, given.get(ours)) not in (None, value):
                    ours = name  # Of two values for one argument, this one stays a stray.
            if value is not None or ours not in renamed:
                renamed[ours] = value
        return renamed

    def _typed(self, value: Any) -> Any:
        if type(value) is int and self._types - {"null"} == {"string"}:
            return str(value)
        if not isinstance(value, str) or not self._types or "string" in self._types:
            return value
        text = value.lower() if value in ("True", "False") else value
        try:
            decoded = well_formed_json(json.loads(text, strict=False, parse_constant=str))
        except (ValueError, RecursionError):
            return value
        kind = "null" if decoded is None else _JSON_TYPES.get(type(decoded))
        fits = kind in self._types or (kind == "integer" and "number" in self._types)
        return decoded if fits else value


def _meant(name: str, known: tuple[str, ...]) -> str | None:
    folded = _folded(name)
    alike = {word for group in _GROUPS if folded in group for word in group}
    found = [each for each in known if _folded(each) == folded]
    found = found or [each for each in known if _folded(each) in alike]
    return found[0] if len(found) == 1 else None


def _as_list(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is str]


def _as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def signature(schema: Json) -> str:
    """Such as `path, offset?, limit?`."""
    required = _as_list(schema.get("required"))
    names = _as_dict(schema.get("properties"))
    return ", ".join(name + "?" * (name not in required) for name in names) or "no arguments"
