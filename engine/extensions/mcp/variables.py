"""`${VAR}` and `${VAR:-default}` in a server's settings."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError

# Only the braced form: a bare `$1` or `$HOME` in `sh -c` arguments belongs to that shell.
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]{0,4096}+))?\}")


def expand(config: McpServerConfig, environ: Mapping[str, str]) -> McpServerConfig:
    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is not None:
            return environ.get(name) or default
        if name not in environ:
            raise TillerError(f"{name} is not set. Set it, or write ${{{name}:-default}}.")
        return environ[name]

    def filled(text: str) -> str:
        return _VARIABLE.sub(value, text)

    target = "command" if config.command else "url"
    if not (address := filled(config.command or config.url or "")):
        raise TillerError(f"`{target}` is empty once its variables are filled in. Set them.")
    return replace(
        config,
        args=tuple(map(filled, config.args)),
        env={name: filled(text) for name, text in config.env.items()},
        cwd=config.cwd and filled(config.cwd),
        headers={name: filled(text) for name, text in config.headers.items()},
        **{target: address},
    )
