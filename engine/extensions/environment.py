"""The variables that hooks, MCP servers and plugins start with."""

import re
from collections.abc import Collection, Iterable, Mapping


def without_keys(
    environ: Mapping[str, str], keys: Collection[str], settings: Iterable[str]
) -> dict[str, str]:
    """All but those of the providers' `keys` that none of a program's `settings` names."""
    named = {word for text in settings for word in re.findall(r"\w+", text)}
    return {name: value for name, value in environ.items() if name in named or name not in keys}


def with_keys(
    variables: Mapping[str, str], environ: Mapping[str, str], keys: Collection[str]
) -> dict[str, str]:
    """Fills in `${KEY}` for the providers' keys. Any other text stays as it is."""

    def value(found: re.Match[str]) -> str:
        return environ.get(found[1], "") if found[1] in keys else found[0]

    return {name: re.sub(r"\$\{(\w+)\}", value, text) for name, text in variables.items()}
