import os
import subprocess

import pytest

from engine.config.permissions import PermissionsConfig
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.sandbox import mechanisms, sandbox
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Allow, Ask, Reject, RunOptions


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

    async def confined(self, command, yes=False, **arguments):
        """Reviews and runs a line in sandbox mode. It must ask if, and only if, `yes` is given."""
        call = ToolUseBlock("t1", "bash", {"command": command, **arguments})
        verdict = await self.box.review(call, "sandbox")
        assert type(verdict) is (Ask if yes else Allow), verdict
        options = RunOptions(Settings(), self.live.append, yes, verdict.basis, strict=True)
        return (await self.box.run(call, options)).result

    async def works(self, command, **arguments):
        result = await self.confined(command, **arguments)
        assert not result.is_error, result.content
        return result.content

    async def fails(self, command, **arguments):
        result = await self.confined(command, **arguments)
        assert result.is_error, result.content
        return result.content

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


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """Tests live in the temporary folder. With another standing in for it, they have an outside."""
    for name in ("temp", "outside", "user"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(sandbox, "temporary_folders", lambda _: [(tmp_path / "temp").resolve()])
    return (tmp_path / "outside").resolve()


@pytest.fixture
def sandboxed(tools, outside):
    """As `tools`, for sandbox mode, with a home that is outside the temporary folder."""
    if not mechanisms.complete():
        pytest.skip("the sandbox is not complete here")
    (outside.parent / "user/.gitconfig").write_text(
        "[user]\nname = A\nemail = a@b.test\n[init]\ndefaultBranch = main\n"
        '[protocol "file"]\nallow = always\n'
    )
    return lambda *args, **more: tools(*args, TMPDIR=str(outside.parent / "temp"), **more)


@pytest.fixture
def by_user(project):
    """Runs a line as the user would in another terminal, and gives its output."""

    def run(line):
        environ = {"PATH": os.environ["PATH"], "HOME": str(project.parent / "user")}
        options = {"cwd": project, "env": environ, "capture_output": True, "text": True}
        done = subprocess.run(["bash", "-ec", line], **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
