"""Syntax highlighting. The language is named or comes from a file name; it is never guessed."""

from functools import cache, lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from tui.render.lines import PLAIN, Ink, Span, Spans

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Some lexers take quadratic time on a minified line.
_LONGEST_LINE = 1000

# The first match wins.
_INKS = (
    ("Comment.Preproc", Ink("keyword")),
    ("Comment", Ink("comment", italic=True)),
    ("Keyword.Type", Ink("type")),
    ("Keyword.Constant", Ink("number")),
    ("Keyword", Ink("keyword")),
    ("Operator.Word", Ink("keyword")),
    ("Literal.String", Ink("string")),
    ("Literal.Number", Ink("number")),
    ("Name.Constant", Ink("number")),
    ("Name.Function", Ink("function")),
    ("Name.Decorator", Ink("function")),
    ("Name.Tag", Ink("function")),
    ("Name.Attribute", Ink("type")),
    ("Name.Builtin", Ink("type")),
    ("Name.Class", Ink("type")),
    ("Name.Exception", Ink("type")),
    ("Generic.Inserted", Ink("success")),
    ("Generic.Deleted", Ink("error")),
    ("Generic.Heading", Ink(bold=True)),
    ("Generic.Subheading", Ink("accent")),
    ("Generic.Prompt", Ink("muted")),
)


@lru_cache(maxsize=64)
def highlight(code: str, language: str) -> tuple[Spans, ...]:
    """The spans of each line. `language` is a language's name or a file's path."""
    lines = code.split("\n")
    alias = _alias(language) if language else None
    if alias is None or max(map(len, lines)) > _LONGEST_LINE:
        return tuple(((line, PLAIN),) for line in lines)
    lexed: list[list[Span]] = [[]]
    for _, kind, value in _lexer(alias).get_tokens_unprocessed(code + "\n"):
        ink = _ink(kind)
        for number, text in enumerate(value.split("\n")):
            if number:
                lexed.append([])
            spans = lexed[-1]
            if spans and (spans[-1][1] == ink or text.isspace()):
                spans[-1] = (spans[-1][0] + text, spans[-1][1])
            elif text:
                spans.append((text, ink))
    # A few lexers drop or reorder text, and what is shown must be what was written.
    if ["".join([text for text, _ in spans]) for spans in lexed[:-1]] != lines:
        return highlight(code, "")
    return tuple(map(tuple, lexed[:-1]))


@cache
def _ink(kind: object) -> Ink:
    name = str(kind).removeprefix("Token.")
    return next((ink for prefix, ink in _INKS if name.startswith(prefix)), PLAIN)


def _alias(language: str) -> str | None:
    names = _names()
    path = PurePath(language.lower())
    return names.get(path.name) or names.get(path.suffix[1:])


@cache
def _names() -> dict[str, str]:
    """Aliases, extensions and file names. Pygments' own look-ups scan every installed package."""
    from pygments.lexers import get_all_lexers

    lexers = [lexer for lexer in get_all_lexers(plugins=False) if lexer[1]]
    names = {
        pattern.lower().removeprefix("*."): aliases[0]
        for _, aliases, patterns, _ in reversed(lexers)
        for pattern in patterns
    }
    return names | {alias: aliases[0] for _, aliases, _, _ in lexers for alias in aliases}


@cache
def _lexer(alias: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(alias)
