"""A session's plugins."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from engine.config.hooks import HookConfig, PluginHook
from engine.errors import TillerError
from engine.extensions.plugins.commands import PluginOutput, run_program, substitute
from engine.extensions.plugins.extension import Extension, Surroundings
from engine.extensions.plugins.manifest import Command, Plugin
from engine.extensions.plugins.replies import Decided, DriverNext, DriverStop, Invoked, Selection
from engine.extensions.plugins.tool import ExtensionTool, tool_name
from engine.process.tasks import track
from engine.protocol.items import ToolResult, ToolUseBlock
from engine.tools.tool import Tool

INVOKE_SECONDS = 120.0
DECISION_SECONDS = 5.0


class Plugins:
    """Plugins and commands are given by name, in any letter case."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._plugins: dict[str, Plugin] = {}
        self._extensions: dict[str, Extension] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._programs: set[asyncio.Task[PluginOutput]] = set()

    def configure(self, plugins: Iterable[Plugin]) -> None:
        """An unchanged plugin keeps its process. Of two with one name, the later counts."""
        self._plugins = {plugin.name.lower(): plugin for plugin in plugins}
        before, self._extensions = self._extensions, {}
        for key, plugin in self._plugins.items():
            if key in before and before[key].plugin == plugin:
                self._extensions[key] = before.pop(key)
            elif plugin.extension:
                self._extensions[key] = Extension(plugin, plugin.extension, self._around)
        for extension in before.values():
            track(self._closing, extension.aclose())
        if any(extension.tools for extension in before.values()):
            self._around.on_change()

    async def wait_ready(self, timeout: float) -> None:
        """Until every extension has started or failed, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for extension in list(self._extensions.values()):
                    await extension.ready.wait()

    async def aclose(self) -> None:
        extensions, self._extensions, self._plugins = self._extensions, {}, {}
        for program in self._programs:
            program.cancel()
        closing = (extension.aclose() for extension in extensions.values())
        await asyncio.gather(*closing, *self._closing, *self._programs, return_exceptions=True)

    def tools(self) -> list[Tool[Any]]:
        extensions = self._extensions.values()
        return [ExtensionTool(each, offered) for each in extensions for offered in each.tools]

    async def run_command(
        self,
        plugin: str,
        name: str,
        arg: str,
        call_tool: Callable[[ToolUseBlock], Awaitable[ToolResult]],
    ) -> PluginOutput:
        owner, command = self._find(plugin, name)
        if command.command:
            argv = (command.command, *command.args, *arg.split())
            running = run_program(argv, owner.folder, self._around.environ_for(owner))
            return await track(self._programs, running)
        if command.prompt:
            return PluginOutput(0, substitute(command.prompt, arg))
        if not command.tool:
            raise TillerError(f"/{owner.name}:{command.name} is interactive. Run it in the chat.")
        await self._extensions[owner.name.lower()].started()
        tool, id = tool_name(owner.name, command.tool), f"plugin_{os.urandom(6).hex()}"
        result = await call_tool(ToolUseBlock(id, tool, substitute(command.input, arg)))
        if result.is_error:
            return PluginOutput(1, stderr=result.content)
        return PluginOutput(0, result.content)

    async def invoke(self, plugin: str, command: str, arg: str) -> Invoked:
        owner, found = self._find(plugin, command)
        if not found.interactive:
            raise TillerError(f"/{owner.name}:{found.name} is not an interactive command.")
        extension = self._extensions[owner.name.lower()]
        params = {"command": found.name, "arg": arg}
        invoked = await extension.request("command.invoke", params, Invoked, INVOKE_SECONDS)
        if invoked.driver:
            if "session.drive" not in extension.spec.permissions:
                raise TillerError(
                    f"The plugin {owner.name} may not start turns: "
                    "its plugin.json lacks the permission `session.drive`."
                )
            extension.driver = invoked.driver
        return invoked

    async def driver_decision(
        self, plugin: str, run_id: str, outcome: str, selection: Selection
    ) -> DriverNext | None:
        """The driver's next turn, or None if it stops."""
        extension = self._extensions.get(plugin.lower())
        run = extension.driver if extension else None
        if not extension or not run or run.run_id != run_id:
            raise TillerError(f"The plugin {plugin} has ended since it began this run.")
        decision = {
            "run_id": run_id,
            "decision_id": os.urandom(8).hex(),
            "outcome": outcome,
            "error_kind": None if outcome == "success" else outcome,
            "model": selection.model,
            "effort": selection.effort,
        }
        params = {"command": "__session_driver__", "decision": decision}
        reply = await extension.request("command.invoke", params, Decided, DECISION_SECONDS)
        step = reply.session_driver
        if isinstance(step, DriverStop):
            return None
        if step.run_id != run_id:
            raise TillerError(f"The plugin {plugin} answered for another run.")
        if step.selection not in run.models:
            raise TillerError(f"The plugin {plugin} chose a model that it did not announce.")
        return step

    def hooks(self) -> list[PluginHook]:
        return [
            PluginHook(event, name)
            for name, extension in self._extensions.items()
            for event in extension.spec.hooks
        ]

    async def call_hook(self, hook: HookConfig, payload: dict[str, Any]) -> dict[str, Any]:
        if not (extension := self._extensions.get(hook.command)):
            return {}
        return await extension.request("hook.handle", payload, dict[str, Any], hook.timeout)

    def _find(self, plugin: str, name: str) -> tuple[Plugin, Command]:
        if not (owner := self._plugins.get(plugin.lower())):
            known = ", ".join(self._plugins) or "none"
            raise TillerError(f"There is no plugin {plugin!r}. Loaded: {known}.")
        for command in owner.commands:
            if command.name.lower() == name.lower():
                return owner, command
        known = ", ".join(command.name for command in owner.commands) or "none"
        raise TillerError(f"The plugin {owner.name} has no command {name!r}. It has: {known}.")
