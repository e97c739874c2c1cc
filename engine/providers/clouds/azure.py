"""Azure OpenAI. A model's id is the name of its deployment."""

from dataclasses import replace
from urllib.parse import quote, urlencode

from engine.providers.access import Access
from engine.providers.clouds.credential import CloudKeys
from engine.providers.endpoint import Endpoint
from engine.providers.keys import has_key
from engine.providers.wires.base import Wire
from engine.providers.wires.chat import Chat


class Azure(Access):
    lists_models = False  # It lists what could be deployed.

    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        environ, query = endpoint.environ, endpoint.query
        # The portal gives whole addresses, down to the operation.
        url = endpoint.base_url.removesuffix("/responses")
        if url.endswith(Chat.path):
            url, endpoint = url.removesuffix(Chat.path), replace(endpoint, wire="openai-chat")
        version = environ.get("OPENAI_API_VERSION") or environ.get("AZURE_OPENAI_API_VERSION")
        if version and not url.endswith("/v1") and "api-version=" not in query:
            query = "&".join(filter(None, (query, urlencode({"api-version": version}))))
        if "/openai/" not in f"{url}/" and not url.endswith("/v1"):
            url += "/openai"
        if url.endswith("/openai") and "api-version=" not in query:
            url += "/v1"
        super().__init__(replace(endpoint, base_url=url, query=query), model_id)
        if not (has_key(endpoint) or endpoint.headers.keys() & {"api-key", "authorization"}):
            self.keys = CloudKeys(self.endpoint)

    def authorisation(self, key: str) -> dict[str, str]:
        token = self.endpoint.environ.get("AZURE_OPENAI_AD_TOKEN", "").strip()
        is_token = isinstance(self.keys, CloudKeys) or key == token or key.startswith("eyJ")
        # The `/v1` API is meant for OpenAI's plain client, which sends any key as a token.
        if is_token or self.endpoint.base_url.endswith("/v1"):
            return super().authorisation(key)
        return {"api-key": key}

    def path(self, wire: type[Wire]) -> str:
        if wire is Chat and self.endpoint.base_url.endswith("/openai"):
            return f"/deployments/{quote(self.model_id, safe='')}{wire.path}"
        return wire.path
