"""A cloud's credentials, which a child process gets from the vendor's library.

Those libraries read the process's own variables, which in the host are another terminal's, and
they block and take tens of megabytes.
"""

import math
import sys
from importlib.util import find_spec

import msgspec

from engine import paths
from engine.protocol.base import Data
from engine.providers.endpoint import Endpoint
from engine.providers.key_command import KeyCommand
from engine.providers.model import ModelError

_EARLY = 120  # seconds before its end, a credential is renewed
_LIBRARIES = {"azure": "azure.identity", "bedrock": "botocore", "vertex": "google.auth"}
_SIGN_IN = {
    "azure": "Run `az login`, or set AZURE_OPENAI_API_KEY.",
    "bedrock": "Run `aws configure` or `aws sso login`, or set AWS_BEARER_TOKEN_BEDROCK.",
    "vertex": "Run `gcloud auth application-default login`.",
}


class Credential(Data):
    secret: str = ""  # a token, or AWS's secret key
    expires: float | None = None
    key_id: str = ""
    session_token: str | None = None
    region: str | None = None
    project: str | None = None


class CloudKeys(KeyCommand):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._cloud = cloud = endpoint.cloud or ""
        self.argv = (*paths.PYTHON, "-m", f"{__package__}.signing_in", cloud)
        self.name, self.advice = f"Signing in to {cloud}", _SIGN_IN[cloud]
        self.credential = Credential()

    async def get(self) -> str | None:
        if not (self.credential.secret or _is_installed(_LIBRARIES[self._cloud])):
            raise ModelError(
                f"{self.name} needs the {self._cloud} extra. Install it with: "
                f"{sys.executable} -m pip install 'tiller-tui[{self._cloud}]'"
            )
        return await super().get()

    def read(self, output: bytes) -> tuple[str, float]:
        self.credential = msgspec.json.decode(output, type=Credential)
        return self.credential.secret, (self.credential.expires or math.inf) - _EARLY

    def failure(self, status: int, said: str) -> ModelError:
        return ModelError(f"{self.name} failed: {said.rstrip('.')}. {self.advice}")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # of its parent package
        return False
