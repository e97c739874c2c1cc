"""New text takes the line ends of the text that it replaces."""

import re


def with_ending(text: str, ending: str) -> str:
    return re.sub(r"\r?\n", ending, text)


def is_mixed(text: str) -> bool:
    return 0 < text.count("\r\n") < text.count("\n")


def with_endings_of(old: str, new: str) -> str:
    """Each line ends as the line of `old` that it keeps, replaces or comes before."""
    from engine.line_diff import Matcher

    endings = re.findall(r"\r?\n", old)
    before, after = (re.split(r"\r?\n", text) for text in (old, new))
    fitted = [
        after[line] + endings[min(a + line - b, max(a, a_end - 1), len(endings) - 1)]
        for _, a, a_end, b, b_end in Matcher(before, after).get_opcodes()
        for line in range(b, min(b_end, len(after) - 1))
    ]
    return "".join(fitted) + after[-1]
