import os

import pytest

from engine.config.permissions import PermissionsConfig
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.sandbox import mechanisms
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Reject, RunOptions


class Driver:
    """Calls a Toolbox the way a session does."""

    def __init__(self, box):
        self.box = box
        self.live = []

    async def review(self, name, /, mode="ask", **arguments):
        return await self.box.review(ToolUseBlock("t1", name, arguments), mode)

    async def outcome(self, name, /, mode="ask", **arguments):
        verdict = await self.review(name, mode, **arguments)
        if isinstance(verdict, Reject):
            return "deny" if verdict.denied else "invalid"
        return type(verdict).__name__.lower()

    async def run(self, name, /, basis=None, approved=False, **arguments):
        options = RunOptions(Settings(), self.live.append, approved, basis)
        return (await self.box.run(ToolUseBlock("t1", name, arguments), options)).result


@pytest.fixture
async def tools(project):
    """Makes drivers for the project: `tools(allow=[...], deny=[...], SOME_VARIABLE="x")`."""
    boxes = []

    def make(allow=(), deny=(), add_dirs=(), ask=(), cwd=project, **environ):
        environ = {"PATH": os.environ["PATH"], "HOME": str(project.parent / "user"), **environ}
        config = PermissionsConfig(tuple(allow), tuple(deny), tuple(ask))
        boxes.append(Toolbox(cwd, environ, config, add_dirs, secret_names=["WORK_LOGIN"]))
        return Driver(boxes[-1])

    yield make
    for box in boxes:
        await box.aclose()


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, monkeypatch):
    """Each way of confining, as on a machine that has no other."""
    if request.param and not mechanisms.works(request.param):
        pytest.skip(f"{request.param} does not work here")
    monkeypatch.setattr(mechanisms, "works", lambda name, network=True: name == request.param)
    return request.param
