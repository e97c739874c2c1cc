"""What the sandbox does with the home folder: credentials, caches and tools' settings."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.tools.sandbox.looks import Looks
from engine.tools.workspace import Workspace, real

_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .oci .netrc .pypirc .pgpass .my.cnf .git-credentials "
    ".vault-token .password-store .s3cfg .boto .databrickscfg .terraformrc .gem/credentials "
    ".terraform.d/credentials.tfrc.json .cargo/credentials .pulumi/credentials.json "
    ".m2/settings-security.xml .composer/auth.json .huggingface/token .cache/huggingface/token "
    ".cache/huggingface/stored_tokens .kaggle .fly .claude.json .claude/.credentials.json "
    ".codex/auth.json .gemini/oauth_creds.json .pi/agent/auth.json .bash_history .zsh_history "
    ".mozilla .thunderbird .pki .local/share/keyrings .local/share/kwalletd "
    ".local/share/python_keyring .local/share/opencode/auth.json .local/share/uv/credentials"
)
_CREDENTIALS_IN_CONFIG = (
    "gcloud gh glab-cli hub git/credentials op doctl rclone sops age helm/registry github-copilot "
    "containers/auth.json pypoetry/auth.toml composer/auth.json netlify stripe google-chrome "
    "chromium BraveSoftware microsoft-edge"
)
_NAMING_CREDENTIALS = (
    "GNUPGHOME KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR CLOUDSDK_CONFIG AZURE_CONFIG_DIR NETRC "
    "PGPASSFILE GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE "
    "AWS_WEB_IDENTITY_TOKEN_FILE PASSWORD_STORE_DIR"
)
_SYSTEM_CREDENTIALS = ("/run/secrets", "/etc/shadow", "/etc/ssl/private")
_PUBLIC_IN_SSH = re.compile(r"config|known_hosts|allowed_signers|.*\.pub")
# Tools need the registry that these name, but not the password beside it.
_MIXED = (
    ".npmrc .yarnrc.yml .bunfig.toml .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml "
    ".cargo/config.toml .gradle/gradle.properties .m2/settings.xml .bundle/config"
)
_SECRET_LINE = re.compile(
    rb"(?im)^[^=\n]*?(?:_auth|token|password|authident|secret)[\w\"']*[ \t]*(?:=|: ).*$"
    rb"|<(password|passphrase)>[^<]*</\1>|(?<=://)[^/\s@]+@"
)
_GIT_SETTINGS = (".gitconfig", ".config/git/config")
_SECRET_IN_GIT = re.compile(
    rb"(?im)^[ \t]*(?:extraheader|[\w-]*(?:token|password|pass))[ \t]*=(?:.*\\\r?\n)*.*$"
    rb"|(?<=https://)[^/\s@]+@"
)
# Where each program keeps what it downloads: a variable that moves it, its usual place, its parts.
_DOWNLOADS = {
    "cargo": ("CARGO_HOME", ".cargo", "registry/ git/ .package-cache .package-cache-mutate"),
    "go": ("GOPATH", "go", "pkg/"),
    "pnpm": ("PNPM_HOME", ".local/share/pnpm", "store/"),
    "yarn": ("", ".yarn", "berry/"),
    "bun": ("BUN_INSTALL", ".bun", "install/cache/"),
    "mvn": ("", ".m2", "repository/"),
}
# These cannot work with a cache that they may only read.
_WRITTEN_CACHES = re.compile(
    r"pip.*|uv|npm|pnpm|yarn|node-gyp|go.*|s?ccache|black|pylint|matplotlib|fontconfig|deno|zig"
    r"|typescript|composer|staticcheck|bazel|mesa.*|pdm|hatch|tiller.*"
)


def _folder(workspace: Workspace, variable: str, usual: str) -> Path:
    name = workspace.environ.get(variable, "").partition(os.pathsep)[0]
    return Path(name) if os.path.isabs(name) else workspace.home / usual


def user_cache(workspace: Workspace) -> Path:
    return real(_folder(workspace, "XDG_CACHE_HOME", ".cache"))


def cargo_home(workspace: Workspace) -> Path:
    return _folder(workspace, "CARGO_HOME", ".cargo")


def credential_stores(workspace: Workspace) -> Iterator[Path]:
    yield from (workspace.home / name for name in _CREDENTIALS.split())
    config = _folder(workspace, "XDG_CONFIG_HOME", ".config")
    yield from (config / name for name in _CREDENTIALS_IN_CONFIG.split())
    yield cargo_home(workspace) / "credentials.toml"
    for variable in _NAMING_CREDENTIALS.split():
        names = workspace.environ.get(variable, "").split(os.pathsep)
        yield from map(Path, filter(os.path.isabs, names))
    yield from map(Path, _SYSTEM_CREDENTIALS)


def is_public(file: Path) -> bool:
    return file.parent.name == ".ssh" and bool(_PUBLIC_IN_SSH.fullmatch(file.name))


def public_files(workspace: Workspace, looks: Looks) -> list[Path]:
    """Among the credentials. Git checks signatures with them."""
    folder = real(workspace.home / ".ssh")
    files = (folder / name for name in looks.names_in(folder) if _PUBLIC_IN_SSH.fullmatch(name))
    return [file for file in files if file.is_file() and not file.is_symlink()]


def download_stores(workspace: Workspace) -> Iterator[Path]:
    """Of the programs that are installed. Only what exists can be made writable."""
    for program, (variable, usual, parts) in _DOWNLOADS.items():
        if shutil.which(program, path=workspace.environ.get("PATH")):
            for part in parts.split():
                path = _folder(workspace, variable, usual) / part
                with suppress(OSError):
                    (path if part.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
                    if not path.exists():
                        path.touch()
                    yield real(path)


def own_cache() -> Path:
    """Programs are run from the user's cache, so `sandbox` mode has another."""
    return real(paths.make_private(paths.cache_dir() / "sandbox"))


def link_caches(workspace: Workspace, looks: Looks) -> None:
    """What the user has downloaded, such as a browser or a model, can still be read."""
    theirs, own = user_cache(workspace), own_cache()
    for name in looks.names_in(theirs):
        if not _WRITTEN_CACHES.fullmatch(name):
            with suppress(OSError):
                (own / name).symlink_to(theirs / name)


def without_secrets(workspace: Workspace, looks: Looks) -> Iterator[tuple[Path, Path]]:
    """Each file of settings that holds a secret, with a copy that does not."""
    for name in (*_MIXED.split(), *_GIT_SETTINGS):
        if looks.exists(file := workspace.home / name) and looks.exists(file := real(file)):
            # In a project of dotfiles, git would commit the copy.
            if workspace.holds(file) and not workspace.holds(real(workspace.home)):
                continue
            secret = _SECRET_IN_GIT if name in _GIT_SETTINGS else _SECRET_LINE
            with suppress(OSError):
                text, count = secret.subn(b"", file.read_bytes())
                if count:
                    yield file, _copy(text)


def ssh_settings(looks: Looks) -> Iterator[tuple[Path, Path]]:
    """Inside, root's files seem to be nobody's, and ssh refuses those. It accepts the user's."""
    folder = Path("/etc/ssh/ssh_config.d")
    files = [folder / name for name in looks.names_in(folder)] if os.geteuid() else []
    for file in (*files, *[Path("/etc/crypto-policies/back-ends/openssh.config")] * bool(files)):
        if looks.exists(file := real(file)):
            with suppress(OSError):
                yield file, _copy(file.read_bytes())


def _copy(text: bytes) -> Path:
    file = paths.cache_dir() / "sandbox-copies" / hashlib.sha256(text).hexdigest()[:32]
    if not file.exists():
        paths.write_private(file, text)
    return real(file)
