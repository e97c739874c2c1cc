"""Google Vertex: Claude on Messages, and every other model on Chat Completions."""

from dataclasses import replace
from urllib.parse import quote

from engine.providers.access import Access
from engine.providers.clouds.credential import CloudKeys
from engine.providers.endpoint import Endpoint
from engine.providers.keys import has_key
from engine.providers.model import ModelError
from engine.providers.table import is_on
from engine.providers.wires.base import Json, Wire
from engine.providers.wires.messages import Messages

_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


class Vertex(Access):
    lists_models = False

    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        environ = endpoint.environ
        self._project = environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or environ.get(
            "GOOGLE_CLOUD_PROJECT"
        )
        region = environ.get("CLOUD_ML_REGION") or environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        self._region = region = quote(region, safe="")
        host = _HOSTS.get(region, f"{region}-aiplatform")
        endpoint = replace(
            endpoint,
            base_url=endpoint.base_url or f"https://{host}.googleapis.com/v1",
            wire="anthropic" if model_id.startswith("claude") else "openai-chat",
        )
        if unsigned := is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH", environ):  # A gateway signs in.
            endpoint = replace(endpoint, key_envs=(*endpoint.key_envs, "ANTHROPIC_AUTH_TOKEN"))
        super().__init__(endpoint, model_id)
        if not (unsigned or has_key(endpoint) or "authorization" in endpoint.headers):
            self.keys = CloudKeys(endpoint)

    async def key(self) -> str | None:
        key = await super().key()
        if isinstance(self.keys, CloudKeys):
            self._project = self._project or self.keys.credential.project
        if not self._project:
            raise ModelError("Vertex needs a project. Set GOOGLE_CLOUD_PROJECT to its id.")
        return key

    def envelope(self) -> Json:
        if self.endpoint.wire == "anthropic":
            return {"anthropic_version": Messages.headers["anthropic-version"], "stream": True}
        return {"model": "google/" * ("/" not in self.model_id) + self.model_id, "stream": True}

    def headers(self, wire: type[Wire], key: str | None) -> dict[str, str]:
        return {**(self.authorisation(key) if key else {}), **self.endpoint.headers}

    def path(self, wire: type[Wire]) -> str:
        place = f"/projects/{quote(self._project or '', safe=':')}/locations/{self._region}"
        if wire is not Messages:
            return f"{place}/endpoints/openapi{wire.path}"
        model = quote(self.model_id, safe="@")
        return f"{place}/publishers/anthropic/models/{model}:streamRawPredict"
