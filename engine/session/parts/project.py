"""The folder that a session works in, with the config, set-up and tools that go with it."""

import asyncio
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from engine import paths
from engine.config.consent import Consent
from engine.config.hooks import HookEvent
from engine.config.load import config_path, load_config
from engine.config.permissions import PermissionsConfig
from engine.config.schema import Config
from engine.errors import UsageError
from engine.masking.values import PROVIDER_KEYS
from engine.protocol.entries import Terms
from engine.protocol.items import Question
from engine.session.launch import Launch
from engine.session.parts.guards import missed_guards
from engine.session.step import JobGroup
from engine.tools.tool import Tool
from engine.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from engine.extensions.hooks import Hooks
    from engine.extensions.lsp.finding import Search
    from engine.extensions.lsp.servers import LanguageServers
    from engine.extensions.mcp.servers import McpServers
    from engine.extensions.plugins.host import Plugins
    from engine.extensions.setup import Setup
    from engine.snapshots.history import FileHistory


class Listener(Protocol):
    """Hears what extensions do by themselves."""

    def changed(self) -> None: ...

    def notice(self, text: str) -> None: ...

    async def question(self, question: Question) -> str | None: ...

    def notification(self, extension_id: str, method: str, params: Any) -> None: ...


class Project:
    """Hooks, servers and plugins are None, and not even imported, until there is one."""

    def __init__(self, cwd: Path, launch: Launch, terms: Terms, lineage: Sequence[str]) -> None:
        self._lineage = lineage
        self.cwd, self._launch, self._terms = cwd, launch, terms
        self._stamp = self._read_stamp = paths.stamp(config_path())
        self.config = config = load_config()
        self.setup: Setup | None = None
        self.hooks: Hooks | None = None
        self.mcp: McpServers | None = None
        self.plugins: Plugins | None = None
        self.language_servers: LanguageServers | None = None
        self._offered: set[str] = set()
        self._own_tools: Sequence[Tool[Any]] = ()
        self._variables: dict[str, str] = {}
        self._from_setup: dict[str, str] = {}
        self._inherited = ChainMap(self._from_setup, dict(launch.environ))  # by hooks and servers
        self.environ = self._inherited.new_child(self._variables)
        self._lent: tuple[str, ...] = ()
        self._opened = set(terms.in_use)
        self._provider_keys = keys = set(PROVIDER_KEYS) | config.key_variables
        rules = self.rules_of(config)
        folders = [Path(folder) for folder in terms.add_dirs]
        self.tools = Toolbox(cwd, self.environ, rules, folders, config.sandbox, [*keys], lineage[0])
        self.tools.set_consent(self.consent)
        self._take_secrets(config)

    @property
    def consent(self) -> Consent:
        return Consent(self._launch.trust, self._terms.trusted)

    @cached_property
    def files(self) -> "FileHistory":
        from engine.snapshots.history import FileHistory

        return FileHistory(self.cwd, self._lineage)

    @property
    def follows_files(self) -> bool:
        return "files" in vars(self)

    def look_for_edits(self) -> tuple[Config | UsageError | None, bool]:
        """An edited config or, once, its fault; and whether the set-up is stale. Blocking."""
        config: Config | UsageError | None = None
        if (stamp := paths.stamp(config_path())) != self._stamp:
            try:
                config = load_config()
            except UsageError as error:
                config = error
            self._read_stamp = stamp
        return config, not self.setup or self.setup.stale()

    def take_config(self, config: Config | UsageError) -> bool:
        """False if it has been taken already. A broken one leaves the last good one in force."""
        news, self._stamp = self._stamp != self._read_stamp, self._read_stamp
        if isinstance(config, Config):
            self.tools.set_permissions(self.rules_of(config))
            self.tools.sandbox.configure(config.sandbox)
            self._take_secrets(config)
            self.config = config
        return news

    def environ_for(self, command: str) -> dict[str, str]:
        """For a command of the set-up, which gets a provider's key only by naming it."""
        from engine.extensions.environment import without_keys

        return without_keys(self._launch.environ, self._provider_keys, [command])

    def set_variables(self, variables: Mapping[str, str]) -> None:
        """For commands, while a loop runs."""
        self._variables.clear()
        self._variables.update(variables)

    @property
    def permissions(self) -> PermissionsConfig:
        return self.rules_of(self.config)

    def set_terms(self, terms: Terms) -> None:
        self._terms = terms
        self.tools.set_permissions(self.rules_of(self.config))

    def open_skills(self, owners: Iterable[str]) -> None:
        """From now on, their own files may be read."""
        self._opened.update(owners)
        self.tools.set_permissions(self.rules_of(self.config))

    def lend(self, rules: Sequence[str]) -> None:
        """Allow these until `take_back`."""
        self._lent = tuple(dict.fromkeys((*self._lent, *rules)))
        self.tools.set_permissions(self.rules_of(self.config))

    def take_back(self) -> None:
        if self._lent:
            self._lent = ()
            self.tools.set_permissions(self.rules_of(self.config))

    def hooked(self, event: HookEvent) -> "Hooks | None":
        return self.hooks if self.hooks and self.hooks.wants(event) else None

    def adopt(self, setup: "Setup", session_id: str, listener: Listener) -> None:
        self.setup, environ, keys = setup, self._inherited, self._provider_keys
        self._from_setup.update(setup.variables)  # not cleared first, since threads read it
        for name in self._from_setup.keys() - setup.variables.keys():
            del self._from_setup[name]
        self.tools.masker.add_variables(setup.variables)
        self.tools.set_permissions(self.rules_of(self.config))
        if (servers := self.config.mcp | setup.mcp | dict(self._launch.mcp)) and not self.mcp:
            from engine.extensions.mcp.servers import McpServers

            self.mcp = McpServers(
                self.cwd,
                environ,
                listener.changed,
                listener.notice,
                keys,
                listener.question,
                self._further_folders,
            )
        for server in servers.values():
            self.tools.masker.add_variables(server.variables)
        if self.mcp:
            self.mcp.configure(servers)
        if setup.plugins and not self.plugins:
            from engine.extensions.plugins.extension import Surroundings
            from engine.extensions.plugins.host import Plugins

            callbacks = (listener.changed, listener.notification, listener.notice)
            self.plugins = Plugins(Surroundings(self.cwd, environ, *callbacks, keys))
        if self.plugins:
            self.plugins.configure(setup.plugins)
        self._adopt_hooks(setup, session_id, listener.notice)

    @property
    def trusted(self) -> bool:
        return self._launch.trust or bool(self.setup and self.setup.trusted)

    def find_language_servers(self) -> "Search":
        """Blocking."""
        from engine.extensions.lsp.finding import find_servers

        safe = self.trusted or self.tools.sandbox.may_be_complete
        search = find_servers(self.config.lsp, self.cwd, self._launch.environ, in_project=safe)
        if search.servers:
            import_module("engine.extensions.lsp.tool")  # here, so that the actor does not wait
        return search

    def use_language_servers(self, search: "Search", jobs: JobGroup) -> None:
        for fault in search.faults:
            jobs.warn_once(fault)
        if search.servers and not self.language_servers:
            from engine.extensions.lsp.servers import LanguageServers

            self.language_servers = LanguageServers(
                self.tools, lambda: self.files, lambda: self.trusted, jobs.warn_later
            )
        if self.language_servers:
            self.language_servers.configure(search.servers)

    def _further_folders(self) -> list[Path]:
        return [self.cwd / folder for folder in self._terms.add_dirs]

    def add_own_tools(self, tools: Sequence[Tool[Any]]) -> None:
        self._own_tools = tools

    @property
    def has_offered_tools(self) -> bool:
        return bool(self._offered)

    def offer_tools(self, warn: Callable[[str], None]) -> None:
        """Bring the tool list up to date. Between turns only, since that costs the prompt cache."""
        tools = list(self._own_tools)
        if self.setup and any(skill.model_invocable for skill in self.setup.prompts.values()):
            from engine.extensions.skills import SkillTool

            tools.append(SkillTool(self.setup.prompts))
        if self.language_servers and self.language_servers.offered:
            from engine.extensions.lsp.tool import CodeLookup

            tools.append(CodeLookup(self.language_servers, self.tools.withholds))
        tools += self.plugins.tools() if self.plugins else ()
        tools += (*self.mcp.resource_tools(), *self.mcp.tools()) if self.mcp else ()
        for name in self._offered:
            self.tools.registry.remove(name)
        for tool in tools:
            self.tools.registry.add(tool)
        self._offered = {tool.name for tool in tools}
        for warning in missed_guards(self.permissions, self.tools.registry.names):
            warn(warning)

    async def wait_ready(self, timeout: float) -> None:
        await asyncio.gather(*(e.wait_ready(timeout) for e in (self.mcp, self.plugins) if e))

    async def aclose(self, end_hook_time: float | None) -> None:
        """With None the session is not ending, and its end hooks do not run."""
        if self.hooks:
            self.hooks.configured = () if end_hook_time is None else self.hooks.configured
            reason = "prompt_input_exit" if self._launch.interactive else "other"
            await self.hooks.end_session(end_hook_time or 0, reason)
        parts = (self.tools, self.mcp, self.plugins, self.language_servers)
        await asyncio.gather(*(each.aclose() for each in parts if each))
        if self.follows_files:
            await self.files.aclose()

    def _adopt_hooks(self, setup: "Setup", session_id: str, warn: Callable[[str], None]) -> None:
        hooks = [*self.config.hooks, *setup.hooks, *(self.plugins.hooks() if self.plugins else ())]
        for hook in hooks:
            self.tools.masker.add_variables(hook.env)
        if hooks and not self.hooks:
            from engine.extensions.hooks import Hooks

            self.hooks = Hooks(session_id, self.cwd, self._inherited, warn)
            self.environ.maps.insert(1, self.hooks.exported)
        if self.hooks:
            self.hooks.configured, runner = hooks, self.hooks.runner
            runner.provider_keys, runner.masker = self._provider_keys, self.tools.masker
            runner.call_plugin = self.plugins.call_hook if self.plugins else None

    def _take_secrets(self, config: Config) -> None:
        self._provider_keys |= config.key_variables  # in place: the extensions hold this set
        for name in config.key_variables:
            self.tools.masker.add_key(name, self.environ.get(name, ""))
        self.tools.masker.set_reveal(config.secrets.reveal)

    def rules_of(self, config: Config, setup: "Setup | None" = None) -> PermissionsConfig:
        setup = setup or self.setup
        own, terms = config.permissions, self._terms
        found = setup.permissions if setup else PermissionsConfig()
        opened = setup.rules_to_read(self._opened, self.cwd) if setup else ()
        return PermissionsConfig(
            allow=(*own.allow, *found.allow, *terms.allow, *self._lent, *opened),
            deny=(*own.deny, *found.deny, *terms.deny),
            ask=(*own.ask, *found.ask),
        )
