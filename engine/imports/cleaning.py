"""Makes imported entries fit to log: secrets masked, and pictures of a size that models take."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from engine import paths
from engine.config.load import load_config
from engine.extensions.claude.options import as_text
from engine.extensions.files import Watch, project_folders
from engine.extensions.layer import Layer
from engine.extensions.settings import FileSettings
from engine.masking import Masker
from engine.masking.files import is_config, may_hold_secrets
from engine.media import fitted
from engine.protocol.entries import ItemAdded, Payload
from engine.protocol.items import (
    AssistantItem,
    Block,
    Image,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.text import map_strings
from engine.tools.workspace import Workspace

T = TypeVar("T", UserItem, ToolResult)

_WORD = re.compile(r"[^\s\"'`=;|&<>()\0]+")


def masker_for(cwd: Path | None, environ: Mapping[str, str]) -> Masker:
    """It knows what a session in that folder would know at its start."""
    config, masker = load_config(), Masker(environ, [cwd] if cwd else [])
    for name in config.key_variables:
        masker.add_key(name, environ.get(name, ""))
    files = _settings(cwd, environ) if cwd else []
    for found in files:
        masker.add_variables({name: as_text(value) for name, value in found.options.env.items()})
    for server in (*config.mcp.values(), *(s for found in files for s in found.mcp.values())):
        masker.add_variables(server.variables)
    masker.set_reveal(config.secrets.reveal)
    masker.look()
    return masker


def _settings(cwd: Path, environ: Mapping[str, str]) -> list[FileSettings]:
    """Trusted here or not: the other agent's commands had these variables."""
    workspace = Workspace(cwd, environ, ())
    layer, folders = Layer(workspace, Watch()), project_folders(cwd, workspace.home)
    top = layer.add_home(paths.config_dir(), folders)
    for folder in folders:
        layer.add_project_settings(folder)
    return [*layer.settings.values(), *top.settings.values()]


class Cleaner:
    """Replies are masked too, unlike Tiller's own: the other agent showed its model everything."""

    def __init__(self, cwd: Path | None, environ: Mapping[str, str]) -> None:
        self._cwd, self._masker = cwd, masker_for(cwd, environ)
        self._looked_at: set[str] = set()

    def clean(self, payload: Payload) -> Payload:
        match payload:
            case ItemAdded(AssistantItem(blocks)):
                payload = ItemAdded(AssistantItem(tuple(map(self._block, blocks))))
            case ItemAdded(ToolResultsItem(results)):
                payload = ItemAdded(ToolResultsItem(tuple(map(_fit, results))))
            case ItemAdded(UserItem() as item):
                payload = ItemAdded(_fit(item))
        return self._masker.mask_all(payload)

    def _block(self, block: Block) -> Block:
        if not isinstance(block, ToolUseBlock):
            return block
        self._look_near(block)
        return replace(block, input=map_strings(block.input, self._masker.mask))

    def _look_near(self, call: ToolUseBlock) -> None:
        """Learn the secrets of the project's files that the call names."""
        words = _WORD.findall(f"{call.input.get('path', '')} {call.input.get('command', '')}")
        new = {w for w in words if may_hold_secrets(w) or is_config(w)} - self._looked_at
        if new and (cwd := self._cwd):
            self._looked_at |= new
            self._masker.look(path for w in sorted(new) if (path := cwd / w).is_relative_to(cwd))


def _fit(holder: T) -> T:
    def fit(image: Image) -> Image:
        kind, data = fitted(image.media_type, base64.b64decode(image.data))
        return Image(kind, base64.b64encode(data).decode())

    return replace(holder, images=tuple(map(fit, holder.images)))
