"""Tells a paste from typing where the terminal does not mark it."""

BURST_GAP = 0.025  # no one types a key, Enter and another key with gaps this short
LONGEST_TYPED_RUN = 200


def split_burst(text: str) -> tuple[str, str]:
    """What was pasted and what was typed after it, of text that arrived without a pause.

    One short line and its Enter count as typed, since that is how a script types.
    """
    body = text.rstrip("\r\n")
    if "\r" in body:  # lines end as Enter does, so the last line break is pasted too
        return text, ""
    if "\n" in body or len(body) > LONGEST_TYPED_RUN:
        return body, text[len(body) :]
    return "", text
