"""The variables that hooks, MCP servers and plugins start with."""

import re
from collections.abc import Collection, Iterable, Mapping


def without_keys(
    environ: Mapping[str, str], keys: Collection[str], settings: Iterable[str]
) -> dict[str, str]:
    """All but those of the providers' `keys` that none of a program's `settings` names."""
    named = {word for text in settings for word in re.findall(r"\w+", text)}
    return {name: value for name, value in environ.items() if name in named or name not in keys}
