"""The first line each way on a socket: a request, and its reply."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from engine.errors import TillerError
from engine.protocol.base import Data
from engine.protocol.views import Status
from engine.session.launch import Launch

PROTOCOL = 1
T = TypeVar("T")


class BaseRequest(Data, tag_field="request", kw_only=True):
    protocol: int = PROTOCOL


class ListSessions(BaseRequest, tag="list"):
    """Describe this process and its sessions."""


class Watch(BaseRequest, tag="watch"):
    """As `list`, with a further reply whenever a session comes, goes or changes what it does."""


class Respond(BaseRequest, tag="answer"):
    """Answer a prompt without attaching. The reply does not wait for the session to take it."""

    session: str
    prompt_id: str
    value: str


class Join(BaseRequest, tag="join"):
    """After the reply, the connection carries this session's commands and events."""

    session: str


class Open(BaseRequest, tag="open"):
    """Have the host open a session. `launch` holds its folder, environment and keys."""

    launch: Launch


class Stop(BaseRequest, tag="stop"):
    """End that session or, with none, the host and all of its sessions."""

    session: str | None = None


class Reload(BaseRequest, tag="reload"):
    """Have the host checkpoint its sessions and start again from the installed code."""


Request = ListSessions | Watch | Respond | Join | Open | Stop | Reload


class Reply(Data, kw_only=True):
    """`error` says why a request failed. `sessions` are those that it concerned."""

    protocol: int = PROTOCOL
    error: str | None = None
    pid: int = 0
    generation: int = 0
    sessions: tuple[Status, ...] = ()


class _Versioned(Data):
    protocol: int
    request: str = ""


def encode(message: object) -> bytes:
    # The standard library's JSON, unlike msgspec's, carries variables and paths that are not UTF-8.
    return json.dumps(msgspec.to_builtins(message, enc_hook=str)).encode() + b"\n"


def decode(line: bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(line), kind, dec_hook=lambda _, text: Path(text))


def decode_request(line: bytes | None) -> Request:
    any_request: Any = Request
    try:
        hello = decode(line or b"", _Versioned)
        # These two are the way out of a mismatch, so every version takes them.
        if hello.protocol != PROTOCOL and hello.request not in ("reload", "stop"):
            raise TillerError(
                f"This client speaks protocol {hello.protocol}, and the running Tiller speaks "
                f"{PROTOCOL}. After an upgrade, run `tiller host reload` and restart open chats. "
                "If the client is the older one, upgrade it."
            )
        request: Request = decode(line or b"", any_request)
    except (ValueError, RecursionError):
        example = f'{{"protocol":{PROTOCOL},"request":"list"}}'
        raise TillerError(f"The first line must be a request, such as {example}.") from None
    return request
