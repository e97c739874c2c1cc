"""The images and documents that models take, known by their first bytes."""

import re

# A provider refuses media whose stated type is wrong, and then every later request too.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}


def media_type(start: bytes) -> str | None:
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), None)


def most_megabytes(kind: str) -> float:
    """In base64 these stay within what providers take."""
    return 3.75 if kind.startswith("image/") else 20
