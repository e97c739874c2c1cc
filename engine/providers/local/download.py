"""Pinned files from the Hugging Face hub.

`hf_hub_download` starts again from zero in each process and doesn't check what it got, so the hub
library supplies only the address and the token.
"""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import httpx2
from huggingface_hub import constants, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from engine.errors import TillerError
from engine.network.transports import BlockingTransport
from engine.providers.local.catalog import HubFile, Source

_FRUITLESS_ATTEMPTS = 3
_RETRY_SECONDS = 0.5
_TIMEOUT_SECONDS = 30


def is_intact(path: Path, file: HubFile) -> bool:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == file.sha256


def find_in_hub_cache(source: Source, file: HubFile) -> Path | None:
    """A good copy that another program has downloaded."""
    found = try_to_load_from_cache(source.repo, file.name, revision=source.revision)
    return Path(found) if isinstance(found, str) and is_intact(Path(found), file) else None


def size_on_disk(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def download(source: Source, file: HubFile, path: Path, advance: Callable[[int], None]) -> None:
    """Complete `path`, which may hold the start of the file. `advance` hears its length."""
    url = hf_hub_url(source.repo, file.name, revision=source.revision)
    host = httpx2.URL(url).host
    furthest, fruitless = size_on_disk(path), 0
    while size_on_disk(path) < file.size:
        if constants.HF_HUB_OFFLINE:
            raise TillerError("HF_HUB_OFFLINE is set. Unset it to download.")
        try:
            _append(url, path, file.size, advance)
            problem = f"{host} sent only part of {file.name}"
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            problem = f"{host} answered {status} {error.response.reason_phrase} for {source.repo}"
            if status < 500 and status not in (408, 429):
                raise TillerError(
                    f"{problem}. Choose another model, or set HF_ENDPOINT to a mirror that has it."
                ) from None
        except httpx2.RequestError as error:
            problem = f"The connection to {host} failed ({str(error) or type(error).__name__})"
        if size_on_disk(path) > furthest:
            furthest, fruitless = size_on_disk(path), 0
        elif (fruitless := fruitless + 1) < _FRUITLESS_ATTEMPTS:
            time.sleep(_RETRY_SECONDS * fruitless)
        else:
            raise TillerError(
                f"{problem}. Check your network and try again: the download will resume."
            )


def _append(url: str, path: Path, size: int, advance: Callable[[int], None]) -> None:
    # A range counts encoded bytes, so there must be no encoding.
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if have := size_on_disk(path):
        headers["Range"] = f"bytes={have}-"
    timeout = max(_TIMEOUT_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT)
    client = httpx2.Client(transport=BlockingTransport(os.environ), follow_redirects=True)
    with client, client.stream("GET", url, headers=headers, timeout=timeout) as response:
        response.raise_for_status()
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        with path.open("ab" if resumed else "wb") as out:
            for chunk in response.iter_bytes():
                out.write(chunk)
                out.flush()
                advance(out.tell())
                if out.tell() > size:  # not the pinned file, and it might never end
                    return
