"""Where one model's requests go, and what lets them in."""

import re
from collections.abc import Callable
from os.path import commonprefix
from typing import NamedTuple
from urllib.parse import parse_qsl

from engine.providers.endpoint import Endpoint
from engine.providers.key_command import KeyCommand
from engine.providers.keys import KeySource
from engine.providers.wires.base import Json, Wire

_OPEN = ("anthropic-beta", "anthropic-version", "api-version", "content-type", "host")
_SHORTEST_SECRET = 8
_TELLING_START = 16


class Outgoing(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes
    unframe: Callable[[bytes], bytes] | None = None  # turns the answer into server-sent events


class Access:
    """A bearer key, and the wire's own path. Each cloud departs from that."""

    lists_models = True

    def __init__(self, endpoint: Endpoint, model_id: str = "") -> None:
        self.endpoint, self.model_id = endpoint, model_id
        self.keys: KeySource | KeyCommand = (
            KeyCommand(endpoint) if endpoint.options.api_key_command else KeySource(endpoint)
        )

    async def key(self) -> str | None:
        """From then on, `endpoint` is final."""
        return await self.keys.get()

    def envelope(self) -> Json:
        """What a body holds besides the wire's fields."""
        return {"model": self.model_id, "stream": True}

    def headers(self, wire: type[Wire], key: str | None) -> dict[str, str]:
        return {**wire.headers, **(self.authorisation(key) if key else {}), **self.endpoint.headers}

    def authorisation(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def post(self, wire: type[Wire], key: str | None, body: bytes) -> Outgoing:
        headers = {"content-type": "application/json"} | self.headers(wire, key)
        return Outgoing(self.endpoint.url(self.path(wire)), headers, body)

    def secrets(self, key: str | None) -> list[str]:
        """What a request carries that may be one."""
        sent = [*self.endpoint.headers.items(), *parse_qsl(self.endpoint.query)]
        sent += re.findall(r"([^&=]*)=([^&]*)", self.endpoint.query)  # and still encoded
        values = (value.rpartition(" ")[2] for name, value in sent if name not in _OPEN)
        return [key or "", *values]

    def without_secrets(self, text: str, key: str | None) -> str:
        """Servers repeat what they were sent, and the text may end in the middle of that."""
        for secret in sorted(self.secrets(key), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[key]")
                if (at := text.rfind(secret[:_TELLING_START])) >= 0:
                    end = at + len(commonprefix([text[at:], secret]))  # noqa: RUF071
                    text = f"{text[:at]}[key]{text[end:]}"
        return text

    def path(self, wire: type[Wire]) -> str:
        return wire.path
