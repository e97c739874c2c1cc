"""Where a provider's requests go."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from engine.config.models import ProviderConfig, WireName
from engine.errors import UsageError
from engine.network.proxies import is_loopback

Cloud = Literal["azure", "bedrock", "vertex"]


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    wire: WireName
    base_url: str
    key: str | None = field(default=None, repr=False)  # used as it is; nothing is looked up
    query: str = field(default="", repr=False)  # of every request
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # by lower-case name
    cloud: Cloud | None = None
    key_envs: tuple[str, ...] = ()  # tried in this order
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

    @property
    def key_variables(self) -> list[str]:
        """Those that are set."""
        return [name for name in self.key_envs if self.environ.get(name, "").strip()]

    def url(self, path: str) -> str:
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (self.query, query)))
        return f"{self.base_url}{path}{'?' * bool(query)}{query}"


def split_url(url: str) -> tuple[str, str]:
    """A base URL without its trailing slash, and its query."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.fragment or " " in url or not url.isprintable():
        shown = re.sub(r"(?<=//).*@|(?s:\?.*)", "", url)  # Either part may hold a key.
        raise UsageError(f"{shown!r} is not a base URL. Give one like http://localhost:8000/v1.")
    if "@" in parts.netloc:
        raise UsageError("A base URL cannot hold a password. Give the key with /login instead.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}", parts.query
