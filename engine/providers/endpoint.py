"""Where a provider's requests go."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from engine.config.models import ProviderConfig, WireName
from engine.errors import UsageError
from engine.network.proxies import is_loopback


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    wire: WireName
    base_url: str
    key: str | None = field(default=None, repr=False)  # used as it is; nothing is looked up
    key_env: str | None = None
    key_required: bool = False
    billed: bool = True  # False for a model on the user's own hardware
    options: ProviderConfig = field(default_factory=ProviderConfig)
    # For its proxy and certificates. The host's own variables are another terminal's.
    environ: Mapping[str, str] = field(
        default_factory=lambda: os.environ, repr=False, compare=False
    )

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def loopback(self) -> bool:
        return is_loopback(self.host)


def clean_url(url: str) -> str:
    """A base URL without its trailing slash. A bare host gets `/v1`."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or " " in url or not url.isprintable():
        raise UsageError(f"{url!r} is not a base URL. Give one like http://localhost:8000/v1.")
    if "@" in parts.netloc:
        raise UsageError("A base URL cannot hold a password. Give the key with /login instead.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
