"""Plain text on its way back into the prompt, where it must mean no more than it did."""

from collections.abc import Iterable, Sequence

from engine.prompt import mentions
from engine.prompt.marks import MEDIA, as_text, plain
from engine.protocol.items import Attachment

_Source = tuple[str | None, int | None, int | None]


def as_written(text: str, attachments: Sequence[Attachment] = (), images: int = 0) -> str:
    """A message that is no command, and that attaches only what it attached before."""
    wanted = set(map(_source, attachments))
    if images:  # A sent image has lost its path, so they are told by their number.
        meanings = (each for found in mentions.find(text) for each in found.meanings)
        pictures = {_source(each) for each in meanings if _is_picture(each.path or "")}
        wanted |= pictures if len(pictures) == images else set()
    return _with_mentions(text, wanted)


def after_editor(before: str, edited: str) -> str:
    """What is new may have been pasted in the editor, so it is text."""
    meanings = (each for found in mentions.find(before) for each in found.meanings)
    written = _with_mentions(edited, set(map(_source, meanings)))
    still_a_command = before[:1] in ("!", "/") and before[:1] == edited[:1]
    return edited[:1] + written[1:] if still_a_command else written


def named_in(text: str, attachments: Iterable[Attachment]) -> list[Attachment]:
    named = {_source(each) for found in _anywhere(text) for each in found.meanings}
    return [each for each in attachments if _source(each) in named]


def _with_mentions(text: str, wanted: set[_Source]) -> str:
    written = as_text(text)
    for found in _anywhere(text) if wanted else ():
        if named := wanted.intersection(map(_source, found.meanings)):
            wanted = wanted - named
            written = written[: found.start] + text[found.start : found.end] + written[found.end :]
    return written


def _anywhere(text: str) -> Iterable[mentions.Mention]:
    """Fences do not count: a pasted one may have been left open."""
    return mentions.find(plain(text).replace("```", "   "))


def _source(attachment: Attachment) -> _Source:
    """An MCP resource that has been read keeps its address as its name."""
    return attachment.path or attachment.name, attachment.first_line, attachment.last_line


def _is_picture(path: str) -> bool:
    return path.lower().endswith(MEDIA) and not path.lower().endswith(".pdf")
