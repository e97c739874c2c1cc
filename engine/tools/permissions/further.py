"""Commands that plainly need more than `sandbox` mode gives, so that they ask before they fail."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from engine.tools.needs import Beyond, Need, Reads, Runs
from engine.tools.sandbox import checkouts, git_config, home
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.shell.git_lines import GitLine, git_line
from engine.tools.workspace import Workspace, real

# These match a command's words, with one space after each.
_OUTSIDE = {
    "acts as another user": r"(sudo|doas|su|pkexec) ",
    "needs your SSH keys": r"(ssh (?!(.* )?-[GVQ] )|scp |sftp |ssh-add |rsync (.* )?[\w@.-]+:)",
    "needs your credentials": (
        r"(gh|glab|aws|gcloud|gsutil|az|kubectl|flyctl|heroku|vercel) |twine upload "
        r"|(npm|pnpm|yarn|cargo|uv|poetry) (publish|login|whoami) |gem push "
        r"|(terraform|tofu) (plan|apply|destroy) "
    ),
    "talks to a service outside": (
        r"(docker|docker-compose|podman|systemctl|crontab|xdg-open|notify-send|code) "
    ),
    "installs outside the workspace": (
        r"(apt|apt-get|dnf|yum|apk|brew|snap) (-\S+ )*(install|add|update|upgrade|remove) "
        r"|(npm|pnpm|bun) (?=(.* )?(-g|--global) )(.* )?(i|install|add|update|uninstall) "
        r"|(cargo|go|pipx|gem) install (?!(.* )?--root)|uv (tool|python) install "
        r"|rustup (update|install|(toolchain|component|target) (install|add)) "
    ),
    "changes settings outside the workspace": (
        r"go env -[wu] |(npm|pip[\d.]*) config (set|delete|unset) (?!(.* )?--(location|site))"
        r"|rustup default \S"
    ),
    "installs git hooks": r"(npx )?((pre-commit|lefthook|git lfs) install |husky )",
}
_DOWNLOADS = re.compile(
    r"(uv )?pip[\d.]* (-\S+ )*(install|download|wheel|index|sync|compile) "
    r"|uv (add|remove|sync|lock|build|tool run|run (.* )?--with\S*) |uvx |pipx run |pip-compile "
    r"|(poetry|pdm|pipenv) (add|install|lock|update|sync) "
    r"|(npm|pnpm|yarn|bun) (-\S+ )*(i|install|ci|add|up|update|upgrade|view|info|show|outdated"
    r"|audit|search|create|dlx) |yarn $|cargo (add|fetch|update|search|vendor|generate-lockfile) "
    r"|go (get|mod (download|tidy|vendor)|run \S+@\S+) |(bundle|composer) (install|update|require) "
    r"|dotnet (restore|add) "
)
_STAYS_OFFLINE = re.compile(r" (--offline|--no-index|--no-build-isolation|--help|-h|--version) ")
_FETCHERS = ("curl", "wget", "http", "https", "xh")
_LOCAL_HOST = re.compile(r"(.*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1")
_LOCAL_PACKAGE = re.compile(r"(?!\w+://).*\.(whl|tgz)")
_GIT_FETCHES = ("clone", "fetch", "pull", "push", "ls-remote")
_GIT_VALUED = r"-[bo]|--(branch|depth|origin|filter|push-option|jobs|name)"


def plain_needs(needs: Sequence[Need], workspace: Workspace, sandbox: Sandbox) -> Iterator[Beyond]:
    """Blocking."""
    runs = [need for need in needs if isinstance(need, Runs) and not need.read_only]
    activates = any(run.words[0] in ("source", ".") for run in runs)
    for run in runs:
        line = git_line(run.words)
        found = _of_git(run, line, workspace, sandbox) if line else None
        if found := found or _of_program(run, activates, workspace, sandbox):
            yield Beyond(found.reach, f"{run.quoted} {found.why}.")
    for need in needs:
        if isinstance(need, Reads) and (store := sandbox.credentials_at(need.path)):
            yield Beyond("outside", f"The sandbox hides {store}, which holds credentials.")


def _of_program(
    run: Runs, activates: bool, workspace: Workspace, sandbox: Sandbox
) -> Beyond | None:
    words = [word or "\0" for word in run.words]
    program = words[0].rpartition("/")[2]
    words = words[2:] if program.startswith("python") and words[1:2] == ["-m"] else words
    if not words or words[1:] in (["--version"], ["--help"]):
        return None
    program, *args = words[0].rpartition("/")[2], *words[1:]
    text = " ".join([program, *args, ""])
    if why := next((why for why, pattern in _OUTSIDE.items() if re.match(pattern, text)), None):
        return Beyond("outside", why)
    operands = [arg for arg in args if not arg.startswith("-")]
    if re.match(r"pip[\d.]* (-\S+ )*(un)?install ", text) and not activates:
        named = run.words[0] or ""
        path = named if "/" in named else shutil.which(named, path=workspace.environ.get("PATH"))
        aimed = re.search(r" (-t |--(target|prefix|root|dry-run|help))", text) or run.assigns
        if path and not (aimed or sandbox.may_write(workspace.locate(path).parent)):
            return Beyond("outside", "installs outside the workspace")
    if program in _FETCHERS:
        remote = (host for arg in operands if (host := _host(arg)))
        host = next((host for host in remote if not _LOCAL_HOST.fullmatch(host)), None)
        return Beyond("network", f"needs the network, to reach {host}") if host else None
    if program in ("npx", "bunx") and operands:
        folders = (workspace.cwd, *workspace.cwd.parents, *workspace.cwd.glob("*/"))
        downloads = not any(os.path.lexists(f / "node_modules/.bin" / operands[0]) for f in folders)
    elif re.match(r"cargo (build|check|clippy|run|test) ", text):
        downloads = _lacks_crates(workspace)
    elif text.startswith("uv run ") and " --with" not in text:
        downloads = (workspace.cwd / "pyproject.toml").exists() and " --no-" not in text
        downloads = downloads and not any(workspace.cwd.glob(".venv"))
    else:
        linked = r"(\.|/|file:).*" if program in ("npm", "pnpm", "yarn", "bun") else r"(?!)"
        local = [a for a in operands if _LOCAL_PACKAGE.fullmatch(a) or re.fullmatch(linked, a)]
        verbs = 1 + text.startswith("uv pip ")
        downloads = bool(_DOWNLOADS.match(text)) and not (local and local == operands[verbs:])
    if downloads and not _STAYS_OFFLINE.search(text):
        return Beyond("network", "needs the network, for packages")
    return None


def _lacks_crates(workspace: Workspace) -> bool:
    """Cargo downloads a dependency when it first builds with it."""
    try:
        manifest = tomllib.loads((workspace.cwd / "Cargo.toml").read_text("utf-8-sig"))
        named = dict(manifest.get("dependencies", {}))
    except (OSError, TypeError, ValueError):
        return False
    cache = home.cargo_home(workspace) / "registry/cache"
    elsewhere = {"path", "git", "optional", "package", "workspace"}
    wanted = (n for n, how in named.items() if not (isinstance(how, dict) and elsewhere & set(how)))
    vendored = (workspace.cwd / "vendor").exists()
    return not vendored and any(not any(cache.glob(f"*/{name}-[0-9]*.crate")) for name in wanted)


def _host(word: str) -> str | None:
    if not re.match(r"(https?|ftps?)://|([\w-]+\.)+(com|org|net|io|dev)(/|$)", word):
        return None
    try:
        return urlsplit(word if "://" in word else f"//{word}").hostname
    except ValueError:
        return None


def _of_git(run: Runs, line: GitLine, workspace: Workspace, sandbox: Sandbox) -> Beyond | None:
    if line.command == "config":
        return _of_git_config(line)
    folder = min(run.git_folders, default=workspace.cwd)
    operands = [word or "" for word in line.operands(_GIT_VALUED)]

    def said(*question: str) -> list[str]:
        return checkouts.said(folder, workspace.environ, *question).splitlines()

    if line.command == "submodule" and operands[:1] == ["update"]:
        named = said("config", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.url$")
        urls = [each.partition(" ")[2] for each in named]
        urls = [
            u for url in urls for u in (said("ls-remote", "--get-url") if url[:1] == "." else [url])
        ]
    elif line.command == "submodule" and operands[:1] == ["add"]:
        urls = operands[1:2]
    elif line.command == "push":
        urls = (
            said("remote", "get-url", "--push", "--", *operands[:1] or ["origin"]) or operands[:1]
        )
    elif line.command in _GIT_FETCHES or (line.command, *operands[:1]) == ("remote", "update"):
        urls = said("ls-remote", "--get-url", "--", *operands[: line.command != "remote"])
    elif line.command and not line.only_looks and not sandbox.may_write(folder):
        return Beyond("outside", "changes a repository outside the workspace")
    else:
        return None
    wanted = [found for url in urls if (found := _of_remote(url, line, folder, sandbox))]
    return max(wanted, key=lambda each: each.reach == "outside", default=None)


def _of_remote(url: str, line: GitLine, folder: Path, sandbox: Sandbox) -> Beyond | None:
    pushes = line.command == "push"
    if url.startswith("file://") or not re.match(r"[^/]+:", url):
        shut = pushes and not sandbox.may_write(real(folder / url.removeprefix("file://")))
        return Beyond("outside", "writes to a repository outside the workspace") if shut else None
    if pushes or not re.match(r"(https?|git)://", url):
        return Beyond("outside", "needs your credentials")
    return Beyond("network", f"needs the network, to reach {_host(url) or 'a repository'}")


def _of_git_config(line: GitLine) -> Beyond | None:
    operands = line.operands("--file|-f|--type")
    operands = operands[1:] if operands[:1] == ["set"] else operands
    if len(operands) < 2 or operands[0] in ("get", "list") or line.has(r"--get.*|--file.*|-f"):
        return None
    if line.has("--global|--system"):
        return Beyond("outside", "changes git's settings outside the workspace")
    if operands[0] and not git_config.is_harmless(operands[0], operands[1] or ""):
        return Beyond("outside", "changes a setting with which git may run a program")
    return None
