"""Keeps the values of secret variables out of tool results, traces and exports."""

import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"(?<![A-Z])(KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL)(?![A-Z])", re.I)
_MASK = re.compile(r"«masked:\w+»")
_SHORTEST_SECRET = 16  # bytes


def find_mask(text: str) -> str | None:
    found = _MASK.search(text)
    return found[0] if found else None


class Masker:
    def __init__(self, environ: Mapping[str, str]) -> None:
        # Each line of a value counts too: tools number lines and show them one at a time.
        self._masks = {
            secret: f"«masked:{name}»"
            for name, value in sorted(environ.items(), reverse=True)
            if _SECRET_NAME.search(name)
            for secret in (value, *value.splitlines())
            if len(secret.encode(errors="replace")) >= _SHORTEST_SECRET
        }
        self._secrets = sorted(self._masks, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, self._masks[secret])
        return text

    def mask_stream(self, text: str) -> tuple[str, str]:
        """Masked text, and an end that may begin a secret: put that before the next piece."""
        text = self.mask(text)
        cut = len(text)
        for secret in self._secrets:
            start = text.find(secret[0], max(0, len(text) - len(secret)))
            while 0 <= start < cut and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                cut = min(cut, start)
        return text[:cut], text[cut:]
