"""From the words typed after a prompt's command to its named arguments."""

import re

from engine.errors import TillerError
from engine.extensions.mcp.catalog import McpPrompt

# Not shell syntax: an apostrophe or a backslash in a sentence is just that.
_WORD = re.compile(r'\s*(?:"([^"]*)"(?!\S)|(\S+))')


def fill_arguments(command: str, prompt: McpPrompt, text: str) -> dict[str, str]:
    """One word or "quoted phrase" each, in order. The last takes all that is left."""
    values, rest = {}, text.strip()
    for argument in prompt.arguments:
        if not (word := _WORD.match(rest)):
            if argument.required:
                raise TillerError(f"{argument.name} is missing. Type /{command} {prompt.hint}")
        elif argument is prompt.arguments[-1] and word.end() < len(rest):
            values[argument.name], rest = rest.strip(), ""
        else:
            values[argument.name], rest = word[2] or word[1], rest[word.end() :]
    if rest:
        raise TillerError(f"/{command} takes no arguments.")
    return values
