"""The well-known servers, and which of those and of the user's own are installed."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from engine.config.schema import LanguageServerConfig

SWITCH = "TILLER_LSP"
_PYTHON = (".py", ".pyi")
_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_C = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx")
_IN_PROJECT = (".venv/bin", "venv/bin", "node_modules/.bin")

# Of those for one language, the first that is installed is used. None may download anything.
WELL_KNOWN = {
    "ty": LanguageServerConfig("ty", ("server",), _PYTHON),
    "basedpyright": LanguageServerConfig("basedpyright-langserver", ("--stdio",), _PYTHON),
    "pyright": LanguageServerConfig("pyright-langserver", ("--stdio",), _PYTHON),
    "pyrefly": LanguageServerConfig("pyrefly", ("lsp",), _PYTHON),
    "tsc": LanguageServerConfig(
        "tsc",
        ("--lsp", "--stdio"),
        _SCRIPTS,
        settings={"typescript": {"disableAutomaticTypeAcquisition": True}},
    ),
    "typescript-language-server": LanguageServerConfig(
        "typescript-language-server",
        ("--stdio",),
        _SCRIPTS,
        options={
            "disableAutomaticTypingAcquisition": True,
            "tsserver": {"useSyntaxServer": "never"},
        },
    ),
    "gopls": LanguageServerConfig(
        "gopls", (), (".go",), env={"GOTOOLCHAIN": "local", "GOPROXY": "off"}
    ),
    "rust-analyzer": LanguageServerConfig(
        "rust-analyzer",
        (),
        (".rs",),
        env={"RUSTUP_AUTO_INSTALL": "0", "CARGO_NET_OFFLINE": "true"},
        options={"checkOnSave": False},
    ),
    "clangd": LanguageServerConfig("clangd", ("--log=error",), _C),
}


class Found(Struct, frozen=True):
    name: str
    argv: tuple[str, ...]
    extensions: tuple[str, ...]  # those that no earlier server has taken
    config: LanguageServerConfig
    vouched: bool  # the user has configured this very program, so it may run unconfined


class Search(Struct, frozen=True):
    servers: tuple[Found, ...] = ()
    faults: tuple[str, ...] = ()


def switched_off(environ: Mapping[str, str]) -> bool:
    return environ.get(SWITCH, "").strip().lower() in ("off", "0", "false", "no")


def find_servers(
    configured: Mapping[str, LanguageServerConfig],
    cwd: Path,
    environ: Mapping[str, str],
    *,
    in_project: bool,
) -> Search:
    """With `in_project`, the project's own programs come first. Blocking, and starts nothing."""
    if switched_off(environ):
        return Search()
    own = [str(cwd / name) for name in _IN_PROJECT]
    path = filter(os.path.isabs, environ.get("PATH", os.defpath).split(os.pathsep))
    folders = [*filter(os.path.isdir, dict.fromkeys((*path, *own * in_project)))]
    servers, faults, taken = list[Found](), list[str](), set[str]()
    for name in dict.fromkeys((*configured, *WELL_KNOWN)):
        config = _merged(WELL_KNOWN.get(name), given := configured.get(name))
        if not (config.command and config.extensions):
            faults.append(_incomplete(name))
            continue
        endings = dict.fromkeys(
            f".{each.strip().lstrip('*.').lower()}" for each in config.extensions
        )
        if not config.enabled or not (left := tuple(e for e in endings if e not in taken)):
            continue
        order = sorted(folders, key=lambda folder: folder not in own)
        if program := next(_programs(config.command, order, cwd, environ), None):
            unasked = os.path.dirname(program) in own and "/" not in config.command
            vouched = given is not None and not (unasked and not _on_path(program, environ))
            servers.append(Found(name, (program, *(config.args or ())), left, config, vouched))
            taken.update(left)
        elif given:
            faults.append(
                f"The language server {name} is not used: {config.command} is not installed, or "
                f"not in a version that has one. Install it, or give [lsp.{name}] its `command`."
            )
    return Search(tuple(servers), tuple(faults))


def _on_path(program: str, environ: Mapping[str, str]) -> bool:
    return os.path.dirname(program) in environ.get("PATH", "").split(os.pathsep)


def _merged(
    known: LanguageServerConfig | None, given: LanguageServerConfig | None
) -> LanguageServerConfig:
    if not (known and given):
        return known or given or LanguageServerConfig()
    return structs.replace(
        given,
        command=given.command or known.command,
        args=known.args if given.args is None else given.args,
        extensions=given.extensions or known.extensions,
        env=known.env | given.env,
        options=known.options | given.options,
        settings=known.settings | given.settings,
    )


def _incomplete(name: str) -> str:
    return (
        f"[lsp.{name}] is ignored: it needs `command` and `extensions`, unless it is named as one "
        f"of {', '.join(WELL_KNOWN)}."
    )


def _programs(
    command: str, folders: Sequence[str], cwd: Path, environ: Mapping[str, str]
) -> Iterator[str]:
    if command.startswith("~/"):
        command = os.path.join(environ.get("HOME") or Path.home(), command[2:])
    for folder in [str(cwd)] if "/" in command else folders:
        program = os.path.join(folder, command)
        if os.path.isfile(program) and os.access(program, os.X_OK) and _serves(program, environ):
            yield program


def _serves(program: str, environ: Mapping[str, str]) -> bool:
    """Two programs are often there without the server that their name promises."""
    folder, name = os.path.split(program)
    with suppress(OSError):
        if name == "tsc":
            package = Path(os.path.realpath(program)).parent.parent
            for manifest in (package / "package.json", Path(folder, "../typescript/package.json")):
                if manifest.is_file():
                    major = re.search(rb'"version"\s*:\s*"(\d{1,9})', manifest.read_bytes())
                    return bool(major and int(major[1]) >= 7)
        elif name == "rust-analyzer" and os.path.samefile(program, f"{folder}/rustup"):
            home = environ.get("RUSTUP_HOME") or f"{environ.get('HOME', '')}/.rustup"
            return bool(glob.glob(f"{glob.escape(home)}/toolchains/*/bin/{name}"))
    return name != "tsc"
