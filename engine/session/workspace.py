"""The folder that a session works in, with the config and tools that go with it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.config.load import config_path, load_config
from engine.config.permissions import PermissionsConfig
from engine.config.schema import Config
from engine.session.launch import Launch
from engine.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from engine.log.snapshots.store import FileStore


def _config_stamp() -> tuple[int, int] | None:
    try:
        stat = config_path().stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size


class Workspace:
    def __init__(self, cwd: Path, launch: Launch) -> None:
        self.cwd, self._launch = cwd, launch
        self._stamp = _config_stamp()
        self.config = load_config()
        self.tools = Toolbox(cwd, launch.environ, self._permissions(self.config), launch.add_dirs)

    @cached_property
    def files(self) -> "FileStore":
        from engine.log.snapshots.store import FileStore

        return FileStore(self.cwd)

    def reload_config(self) -> None:
        """Take up an edited config. A broken one raises, once, and the last good one stays."""
        if (stamp := _config_stamp()) != self._stamp:
            self._stamp = stamp
            config = load_config()
            self.tools.set_permissions(self._permissions(config))
            self.config = config

    def _permissions(self, config: Config) -> PermissionsConfig:
        rules, launch = config.permissions, self._launch
        return replace(rules, allow=(*rules.allow, *launch.allow), deny=(*rules.deny, *launch.deny))
