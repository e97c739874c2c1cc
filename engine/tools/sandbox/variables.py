"""How a confined command's variables differ from the user's."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from engine.masking.values import of_variable
from engine.tools.sandbox.layout import Grant

SIGNATURE_KINDS = ("openpgp", "x509", "ssh")
# With no network, each retry is only a wait.
_NO_RETRIES = {
    "PIP_RETRIES": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_HTTP_RETRIES": "0",
    "CARGO_NET_RETRY": "0",
    "npm_config_fetch_retries": "0",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
}
_PROXY = re.compile(r"(?:https?|all|ftp)_proxy", re.I)
_AGENTS = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "TMUX", "DISPLAY", "WAYLAND_DISPLAY")
_CACHES = {
    "XDG_CACHE_HOME": "",
    "UV_CACHE_DIR": "uv",
    "PIP_CACHE_DIR": "pip",
    "GOCACHE": "go-build",
}


def changes(
    environ: Mapping[str, str], grant: Grant, cache: Path, signers: Path | None
) -> dict[str, str | None]:
    """None removes a variable. `signers` holds the programs that sign for git."""
    changed: dict[str, str | None] = {}
    settings = (
        {"gc.autoDetach": "false", "maintenance.autoDetach": "false"} if grant.for_git else {}
    )
    if grant.strict or not any(name.lower() == "npm_config_cache" for name in environ):
        changed |= {"npm_config_cache": str(cache / "npm"), "NPM_CONFIG_CACHE": None}
    if grant.strict:
        changed |= {n: kept for n, value in environ.items() if (kept := _open(n, value)) != value}
        changed |= dict.fromkeys(_AGENTS)
        changed |= {name: str(cache / folder) for name, folder in _CACHES.items()}
        changed["UV_LINK_MODE"] = "copy"  # no link can cross from one mount to another
    if not grant.network:
        changed |= _NO_RETRIES | dict.fromkeys(filter(_PROXY.fullmatch, environ))
    if signers:
        settings |= {f"gpg.{kind}.program": str(signers / kind) for kind in SIGNATURE_KINDS}
    if settings:
        quoted = (f"{key}={value}".replace("'", r"'\''") for key, value in settings.items())
        earlier = environ.get("GIT_CONFIG_PARAMETERS", "")
        changed["GIT_CONFIG_PARAMETERS"] = " ".join([earlier, *(f"'{q}'" for q in quoted)]).strip()
    return changed


@lru_cache(maxsize=1024)
def _open(name: str, value: str) -> str | None:
    """The value without its secret. Dropping a registry's address would send pip to another."""
    if _PROXY.fullmatch(name) or not any(of_variable(name, value)):
        return value
    bare = re.sub(r"(?<=://)[^/\s@]+@", "", value)
    is_registry = re.search("INDEX|REGISTRY|PROXY", name, re.I)
    return bare if is_registry and not any(of_variable(name, bare)) else None
