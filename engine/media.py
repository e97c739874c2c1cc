"""The images and documents that models take: known by their first bytes, and made to fit."""

import io
import re
import warnings
from contextlib import suppress

MOST_MEGABYTES = 20
_IMAGE_BYTES = 3_750_000  # 5 MB in base64
_IMAGE_PIXELS = 2000  # on each side, which is Anthropic's limit once a request has over 20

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


def fitted(kind: str, data: bytes) -> tuple[str, bytes]:
    """Scaled down to what every provider takes. What fits, or cannot be read, stays as it is."""
    if not kind.startswith("image/"):
        return kind, data
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(
                io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")
            )
            if max(image.size) <= _IMAGE_PIXELS and len(data) <= _IMAGE_BYTES:
                return kind, data
            with suppress(Exception):  # Damaged EXIF raises errors of every kind.
                image = ImageOps.exif_transpose(image)
            if image.mode.startswith("I"):  # 16-bit grey, which converting would clip to white
                image = image.convert("I").point(lambda level: level / 256)
            image = image.convert("RGBA")
        image.thumbnail((_IMAGE_PIXELS, _IMAGE_PIXELS))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return kind, data
    if kind != "image/jpeg":  # Text in a screenshot stays sharp.
        image.save(out := io.BytesIO(), "PNG")
        if out.tell() <= _IMAGE_BYTES:
            return "image/png", out.getvalue()
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    flat.save(out := io.BytesIO(), "JPEG", quality=80)
    return "image/jpeg", out.getvalue()
