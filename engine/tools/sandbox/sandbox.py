"""A session's sandbox."""

import asyncio
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.config.sandbox import SandboxConfig
from engine.masking.values import PROVIDER_KEYS
from engine.tools.placeholders import Placeholders
from engine.tools.processes import Confinement
from engine.tools.sandbox import mechanisms
from engine.tools.sandbox.layout import Layout, plan, temporary_folders, user_cache, within
from engine.tools.workspace import Workspace, real

_REFUSED_FILE = r"(?i)read-only file system|permission denied|operation not permitted|resource busy"
_REFUSED_WRITE = r"(?m): (Read-only file system|Permission denied)\r?$"
_REFUSED_NETWORK = (
    r"(?i)network is unreachable|not resolve|name resolution|connection refused|n.t connect|"
    r"failed to connect|EAI_AGAIN"
)


class Sandbox:
    def __init__(
        self, workspace: Workspace, config: SandboxConfig, secret_names: Sequence[str]
    ) -> None:
        self._workspace = workspace
        self._withheld = frozenset((*PROVIDER_KEYS, *secret_names))
        self._temporary = temporary_folders(workspace)
        self._cache = user_cache(workspace)
        self._available: bool | None = None
        self._scratch: Path | None = None
        self.configure(config)

    def configure(self, config: SandboxConfig) -> None:
        self._config = config
        self._added = [real(self._workspace.locate(name)) for name in config.writable]

    @property
    def confined(self) -> bool | None:
        """None until `probe` has run."""
        return self._config.enabled and self._available

    def probe(self) -> bool:
        """Whether commands are confined. Blocking, the first time."""
        if self._config.enabled:
            self._available = mechanisms.best() is not None
        return bool(self.confined)

    def is_scratch(self, path: Path) -> bool:
        """Whether this lies in a temporary folder, and commands are confined. Blocking."""
        target, home = real(path), self._workspace.home
        folders = [folder for folder in self._temporary if within(target, [folder])]
        at_home = within(target, [home]) and not any(home in each.parents for each in folders)
        return bool(folders) and not at_home and self.probe()

    async def confine(self, may_write: Callable[[], bool]) -> Confinement | None:
        """For one command. One that only reads needs no placeholders, and should not list them."""

        def prepare() -> tuple[mechanisms.Mechanism, Layout, bool] | None:
            if not (self.probe() and (mechanism := mechanisms.best())):
                return None
            with suppress(OSError):
                self._cache.mkdir(mode=0o700, exist_ok=True)
            folders = [*self._temporary, self._cache, *self._added]
            layout = plan(self._workspace, folders, self._config.network)
            return mechanism, layout, mechanism == "bubblewrap" and may_write()

        if (prepared := await asyncio.to_thread(prepare)) is None:
            return None
        mechanism, layout, reserve = prepared
        placeholders = Placeholders(layout.reserved if reserve else ())
        return Confinement(
            mechanisms.wrapper(mechanism, layout),
            self._withheld,
            self._temporary_variables(layout) if mechanism == "Landlock" else {},
            placeholders,
        )

    def refusal(self, output: str, failed: bool) -> str | None:
        """A note for the model, if a confined command's output looks like the sandbox's doing."""
        offline = not self._config.network
        likely = re.search(_REFUSED_FILE, output) or (
            offline and re.search(_REFUSED_NETWORK, output)
        )
        # A script may go on after a refusal, but these words also turn up in files that it shows.
        if not (likely and (failed or re.search(_REFUSED_WRITE, output))):
            return None
        return (
            "The sandbox may have refused this: it allows writes only to the workspace (not git's "
            f"or agents' settings), temporary folders and the cache{', and no network' * offline}. "
            "If it is needed, use bash with unsandboxed: true, which asks the user."
        )

    def remove_scratch(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None

    def _temporary_variables(self, layout: Layout) -> Mapping[str, str]:
        """Landlock allows no new files in a folder that holds one of Tiller's own."""
        usual = self._temporary[0]
        if not any(within(path, [usual]) for path in layout.hidden):
            return {}
        import tempfile

        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="tiller-", dir=usual))
        return {"TMPDIR": str(self._scratch)}
