"""Claude on Amazon Bedrock."""

import asyncio
import base64
import json
import struct
from dataclasses import replace
from importlib import import_module
from urllib.parse import quote

from engine.providers.access import Access, Outgoing
from engine.providers.clouds.credential import CloudKeys
from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure, from_response
from engine.providers.keys import has_key
from engine.providers.model import ModelError
from engine.providers.table import is_on
from engine.providers.wires.base import Json, Wire
from engine.providers.wires.messages import Messages

_LONGEST_FRAME = 32 * 2**20
_STATUS = {b"validationException": 400, b"throttlingException": 429}


class Bedrock(Access):
    lists_models = False

    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        environ = endpoint.environ
        if unsigned := is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH", environ):  # A gateway signs.
            endpoint = replace(endpoint, key_envs=(*endpoint.key_envs, "ANTHROPIC_AUTH_TOKEN"))
        super().__init__(endpoint, model_id)
        self._region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")
        if not (unsigned or has_key(endpoint) or "authorization" in endpoint.headers):
            self.keys = CloudKeys(endpoint)

    async def key(self) -> str | None:
        key = await super().key()
        if isinstance(self.keys, CloudKeys):
            self._region = self._region or self.keys.credential.region
            await asyncio.to_thread(import_module, "botocore.auth")
        if not self._region and (isinstance(self.keys, CloudKeys) or not self.endpoint.base_url):
            raise ModelError("Bedrock needs a region. Set AWS_REGION, such as to us-east-1.")
        if not self.endpoint.base_url:
            url = f"https://bedrock-runtime.{quote(self._region or '', safe='')}.amazonaws.com"
            self.endpoint = replace(self.endpoint, base_url=url)
        return key

    def envelope(self) -> Json:
        betas = self.endpoint.headers.get("anthropic-beta", "").replace(",", " ").split()
        version = {"anthropic_version": Messages.headers["anthropic-version"]}
        return version | ({"anthropic_beta": betas} if betas else {})

    def secrets(self, key: str | None) -> list[str]:
        """A refused signature comes back with all that was signed."""
        token = self.keys.credential.session_token if isinstance(self.keys, CloudKeys) else None
        return [*super().secrets(key), token or ""]

    def path(self, wire: type[Wire]) -> str:
        return f"/model/{quote(self.model_id, safe=':;')}/invoke-with-response-stream"

    def post(self, wire: type[Wire], key: str | None, body: bytes) -> Outgoing:
        url, headers, *_ = super().post(wire, key, body)
        headers = {
            name: headers[name] for name in headers.keys() - {"anthropic-beta", *wire.headers}
        }
        if isinstance(self.keys, CloudKeys):
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.credentials import Credentials

            own = self.keys.credential
            request = AWSRequest("POST", url, headers, body)
            signer = Credentials(own.key_id, own.secret, own.session_token)
            SigV4Auth(signer, "bedrock", self._region).add_auth(request)
            headers = {name.lower(): value for name, value in request.headers.items()}
        return Outgoing(url, headers, body, EventStream().unframe)


class EventStream:
    """AWS's binary frames, each around one event. A bearer key needs no botocore to read them."""

    def __init__(self) -> None:
        self._held = bytearray()

    def unframe(self, data: bytes) -> bytes:
        held, events = self._held, bytearray()
        held += data
        while len(held) >= 12:
            size, head = struct.unpack_from(">II", held)
            if not 16 + head <= size <= _LONGEST_FRAME:
                raise Failure("refused", "the answer is not an AWS event stream")
            if len(held) < size:
                break
            events += _event(bytes(held[12 : 12 + head]), bytes(held[12 + head : size - 4]))
            del held[:size]
        return bytes(events)


def _event(headers: bytes, payload: bytes) -> bytes:
    if b":exception-type" in headers or b":error-code" in headers:
        status = next((code for kind, code in _STATUS.items() if kind in headers), 500)
        raise from_response(status, {}, payload)
    try:
        event = base64.b64decode(json.loads(payload).get("bytes", ""))
    except (ValueError, TypeError, AttributeError):
        raise Failure("passing", "the stream has a malformed event") from None
    return b"data: " + event.replace(b"\n", b"\ndata: ") + b"\n\n"
