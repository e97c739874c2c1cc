"""YAML that a person wrote, with errors that name the line."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from engine.config.files import BadFile
from engine.config.source import Keys, Source


class YamlSource(Source):
    """`parse` gives PyYAML's nodes, which know where they are."""

    def _offset(self, keys: Keys) -> int:
        node, offset = self.parse(self.text), 0
        for key in keys:
            if isinstance(key, int):
                start = node = node.value[key]
            else:
                start, node = next(p for p in node.value if str(p[0].value).lower() == key.lower())
            offset = start.start_mark.index
        return offset


def parse_yaml(path: Path, text: str, max_depth: int, *, plain: bool = False) -> Source:
    """`plain` refuses aliases, and makes every scalar a string, so `name: no` stays a word."""

    def load(loader: Any) -> Source:
        depth = 0
        for event in yaml.parse(text, loader):  # first, since deep nesting would crash the C loader
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > max_depth:
                raise BadFile(f"{path} is nested over {max_depth} deep. Remove the deep nesting.")
            if plain and isinstance(event, yaml.AliasEvent):
                raise BadFile(f"{path} may not use YAML aliases. Write the value out.")
        nodes = cache(lambda text: yaml.compose(text, loader))
        return YamlSource(path, text, nodes, yaml.load(text, loader))

    try:
        if yaml.__with_libyaml__:
            # It is many times faster, but refuses a little more and says less about why.
            with suppress(yaml.YAMLError):
                return load(yaml.CBaseLoader if plain else yaml.CSafeLoader)
        return load(yaml.BaseLoader if plain else yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # At the file's end, the fault is whatever was left open.
        marks = [mark.index for mark in (error.problem_mark, error.context_mark) if mark]
        at = next((index for index in marks if text[index:].strip()), len(text.rstrip()))
        problem = error.problem
    except yaml.reader.ReaderError as error:
        at, problem = error.position, error.reason
    except ValueError as error:
        raise BadFile(f"{path} is not valid YAML: {error}. Put that value in quotes.") from None
    except (LookupError, AttributeError):  # as PyYAML fails on `!!bool x`
        raise BadFile(f"{path} is not valid YAML: a value does not fit its `!!` tag.") from None
    line = text.count("\n", 0, at) + 1
    raise BadFile(f"{path}, line {line}: not valid YAML: {problem}. Fix that line.")
