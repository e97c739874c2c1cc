"""HTML on stdin to Markdown on stdout. Arguments: seconds allowed, the page's URL, its charset.

A process of its own can be stopped mid-way, and keeps a slow page from taking the screen's time.
"""

import signal
import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter

_UNREAD = {"script", "style", "noscript", "template", "svg", "iframe", "nav"}


class _Converter(MarkdownConverter):
    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """The library counts the items before each one, so it gets a list of one at a time."""
        if el.parent and el.parent.name == "ol":
            start = str(el.parent.get("start", ""))
            number = int(start) if start.isdecimal() and len(start) < 10 else 1
            el.parent["start"] = str(number + 1)
            Tag(name="ol", attrs={"start": str(number)}).append(el := Tag(name="li"))
        return str(super().convert_li(el, text, parent_tags))  # type: ignore[misc]


def _is_unread(tag: Tag) -> bool:
    """Not a CSS selector: soupsieve cannot parse any on Debian 12's Python 3.11.2."""
    inlined = tag.name == "img" and str(tag.get("src")).startswith("data:")
    return tag.name in _UNREAD or tag.has_attr("hidden") or inlined


def to_markdown(html: bytes, url: str, charset: str | None) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for tag in page.find_all(_is_unread):
        tag.extract()
    for name in ("href", "src"):
        for tag in page.find_all(True, {name: True}):
            with suppress(ValueError):
                tag[name] = urljoin(url, str(tag[name]))
    converter = _Converter(heading_style=ATX, escape_underscores=False)
    return converter.convert_soup(page).strip()


if __name__ == "__main__":
    seconds, url, charset = sys.argv[1:]
    signal.alarm(int(seconds))  # ends this process even if Tiller has been killed
    sys.setrecursionlimit(20_000)  # each unclosed tag nests the rest of the page
    markdown = to_markdown(sys.stdin.buffer.read(), url, charset or None)
    sys.stdout.buffer.write(markdown.encode(errors="replace"))
