import os

import msgspec
import pytest

from engine.config.mcp import McpServerConfig
from engine.config.permissions import PermissionsConfig
from engine.extensions.mcp.servers import McpServers
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import RunOptions


class Rig:
    """A session's servers, whose tools are called through a real toolbox."""

    def __init__(self, cwd, environ):
        self.cwd, self.environ = cwd, environ
        self.notices, self.changes = [], []
        self.servers = McpServers(cwd, environ, self._changed, self.notices.append)

    def _changed(self):
        self.changes.append(self.names())

    def configure(self, **entries):
        self.servers.configure(msgspec.convert(entries, dict[str, McpServerConfig]))

    def names(self):
        return [tool.name for tool in self.servers.tools()]

    def toolbox(self, **rules):
        toolbox = Toolbox(self.cwd, self.environ, PermissionsConfig(**rules))
        for tool in self.servers.tools():
            toolbox.registry.add(tool)
        return toolbox

    async def call(self, tool, /, server="s", refuses=lambda _: None, **args):
        options = RunOptions(Settings(max_tool_output=10**7), print, refuses_media=refuses)
        call = ToolUseBlock("1", f"mcp__{server}__{tool}", args)
        return (await self.toolbox().run(call, options)).result


@pytest.fixture
async def start(project):
    rigs = []

    async def start(wait=True, environ=None, **entries):
        rigs.append(rig := Rig(project, {**os.environ, **(environ or {})}))
        rig.configure(**entries)
        if wait:
            await rig.servers.wait_ready(60)
        return rig

    yield start
    for rig in rigs:
        rig.configure()  # shared servers too
        await rig.servers.aclose()
