import msgspec
import pytest

from engine.config.schema import Config
from engine.protocol.items import SystemItem, ToolSpec, UserItem
from engine.providers import failures
from engine.providers.model import Request
from engine.providers.registry import open_model

TOOLS = (ToolSpec("read", "Read a file.", {"type": "object", "properties": {}}),)


class Client:
    """A model, its server, and the history of a conversation between them."""

    def __init__(self, model, server):
        self.model = model
        self.server = server
        self.items = [SystemItem("Be brief."), UserItem("Hello")]
        self.batches = []

    async def ask(self, *items, **options):
        self.items += items
        request = Request(tuple(self.items), **{"tools": TOOLS} | options)
        reply = await self.model.complete(request, self.batches.append)
        self.items.append(reply.item)
        return reply

    def deltas(self, kind=object):
        return [delta for batch in self.batches for delta in batch if isinstance(delta, kind)]

    @property
    def sent(self):
        return self.server.requests[-1]


@pytest.fixture(params=["anthropic", "openai", "openai-chat"])
def wire(request):
    return request.param


@pytest.fixture
async def connect(serve):
    """`connect("openai", ["A reply."], idle_timeout=1)`: keywords are the provider's settings."""
    models = []

    def start(provider, script, model="fake-model", settings=None, environ=None, **options):
        server, name = serve(script), f"{provider}/{model}"
        tables = {"providers": {provider: options}, "models": {name: settings or {}}}
        models.append(open_model(name, msgspec.convert(tables, Config), environ or {}, server.url))
        return Client(models[-1], server)

    yield start
    for model in models:
        await model.aclose()


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(failures.random, "uniform", lambda *_: 0)
