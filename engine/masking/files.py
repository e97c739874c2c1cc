"""Finds the files that hold secrets, at a cost that does not grow with the project."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from engine.decoding import BOM, codec_for
from engine.masking.values import Secret, by_shape, in_config, key_lines, of_variable
from engine.paths import stamp

_SETTINGS = (
    r"\.env(?:rc|[._-].+)?|.+\.env|\.flaskenv|\.dev\.vars|\.?secrets?(?:\.(?:json|ya?ml|toml|ini))?"
    r"|\.?credentials(?:\.(?:json|ya?ml|toml|ini))?|.+\.tfvars"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|my\.cnf)"
)
_SAMPLE = r"(?!.*(?:example|sample|template|\.dist$))"
_SETTINGS_FILE = re.compile(rf"{_SAMPLE}(?:{_SETTINGS})", re.I)
# Mostly ordinary settings. These are many, so they are read only when a call names or shows them.
_CONFIG_FILE = re.compile(
    rf"{_SAMPLE}(?:.+\.(?:ya?ml|json|toml|ini|cfg|conf|properties|tfstate)|(?:kube)?config"
    r"|.*(?:config|settings)\.(?:php|py))",
    re.I,
)
_OF_TESTS = re.compile(r"(?i)_*(?:tests?|specs?|fixtures|testdata|mocks|examples)_*")
_SHOWN = re.compile(r"(?m)^(?:\+\+\+ b/(\S+)|([^\s:]{1,300}):)")  # by a diff or a search
_KEY_FILE = re.compile(r"id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(?:pem|key|p8|ppk|asc)", re.I)
_KEY_STORE = re.compile(r".+\.(?:p12|pfx|jks|keystore)", re.I)
_KEY_START = re.compile(r"^(?:-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File)", re.M)
_SETTING = re.compile(
    r"""(?<![\w.-])([A-Za-z_][\w.-]*+)["']?[ \t]*(?:=|:(?!//))[ \t]*"""
    r"""(?:"((?:[^"\\]|\\.)*+)"|'([^']*)'|([^\s{\[][^\r\n]*))""",
    re.S,
)
_OTHER_FORMS = {
    ".netrc": re.compile(r"(password[ \t]+)(\S+)"),
    ".pgpass": re.compile(r"(?m)^((?:[^:\n]*:){4})([^\r\n]+)"),
}
_WORD = re.compile(r"[^\s:\"'`=;|&<>(),]+")
_PASSED_OVER = {"node_modules", "__pycache__", "site-packages", "venv", "vendor", "target"}
_FILE_BYTES = 256_000
_SWEPT_FOLDERS = 300
_SWEPT_ENTRIES = 10_000
_FOLDER_ENTRIES = 2000
_NAMED_PATHS = 100
_SHOWN_CONFIGS = 30


def is_private_key(path: Path) -> bool:
    if _KEY_STORE.fullmatch(path.name):
        return path.is_file()
    text = _text(path)
    start = _KEY_START.search(text)
    # Source code and documents that quote a key are not one: its lines are masked there.
    is_whole = start and (not text[: start.start()].strip() or _KEY_FILE.fullmatch(path.name))
    return bool(is_whole) or bool(re.search(r'(?m)^ *"private_key": "-----BEGIN', text))


def private_key_lines(path: Path) -> list[str]:
    return key_lines(_text(path))


class SecretFiles:
    """Sweeps the folders nearest to the roots. Deeper ones are looked at once they are named."""

    def __init__(self, roots: Sequence[Path], home: Path) -> None:
        self._roots, self._home = roots, home
        self._listings: dict[str, tuple[int, list[str], list[str], int]] = {}
        self._stamps: dict[str, object] = {}
        self._config_stamps: dict[str, object] = {}

    def news(self, paths: Iterable[Path], text: str) -> Iterator[Secret]:
        """The secrets of the files that are new or changed, with those near `paths`. Blocking."""
        files = dict.fromkeys([*self._sweep(), *self._stamps])
        named = [*islice(paths, _NAMED_PATHS), *self._named_in(text)]
        folders = {folder for path in (*self._roots, *named) for folder in self._above(path)}
        for folder in sorted(folders):
            files |= dict.fromkeys(self._list(str(folder))[0])
        for path in named:
            with suppress(ValueError):  # a NUL in the name
                names = (str(path), os.path.realpath(path))
                files |= dict.fromkeys(name for name in names if may_hold_secrets(name))
        for file in _changed(files, self._stamps):
            yield from _secrets_in(file)
        for file in _changed(self._configs(named, text), self._config_stamps):
            yield from in_config(_text(file))

    def _configs(self, named: Iterable[Path], text: str) -> Iterator[str]:
        names = dict.fromkeys("".join(each) for each in _SHOWN.findall(text))
        shown = islice(filter(is_config, names), _SHOWN_CONFIGS)
        for path in (*named, *(root / name for name in shown for root in self._roots[:1])):
            top = next(filter(path.is_relative_to, self._roots), path.parent)
            of_tests = any(map(_OF_TESTS.fullmatch, path.relative_to(top).parts[:-1]))
            if _CONFIG_FILE.fullmatch(path.name) and not of_tests:
                yield str(path)

    def _named_in(self, text: str) -> list[Path]:
        """As `grep -r` and diffs name them."""
        words = filter(may_hold_secrets, dict.fromkeys(_WORD.findall(text)))
        return [
            self._home / name[2:] if name.startswith("~/") else root / name
            for word in islice(words, _NAMED_PATHS)
            for name in {word, word.removeprefix("b/")}
            for root in self._roots[:1]
        ]

    def _above(self, path: Path) -> Iterator[Path]:
        """Programs look for a `.env` upwards too."""
        for folder in (path, *path.parents):
            if folder in self._home.parents or folder == folder.parent:
                return
            yield folder

    def _sweep(self) -> Iterator[str]:
        waiting, entries = deque(map(str, self._roots)), 0
        for _ in range(_SWEPT_FOLDERS):
            if not waiting or entries > _SWEPT_ENTRIES:
                return
            files, folders, count = self._list(waiting.popleft())
            yield from files
            waiting += folders
            entries += count

    def _list(self, folder: str) -> tuple[list[str], list[str], int]:
        """Its secret files, its subfolders and its size. It is read again only after a change."""
        try:
            changed = os.stat(folder).st_mtime_ns
            if (known := self._listings.get(folder)) and known[0] == changed:
                return known[1:]
            with os.scandir(folder) as listing:
                entries = list(islice(listing, _FOLDER_ENTRIES))
        except (OSError, ValueError):
            return [], [], 0
        files = sorted(each.path for each in entries if _SETTINGS_FILE.fullmatch(each.name))
        if len(entries) == _FOLDER_ENTRIES:
            files += (os.path.join(folder, name) for name in (".env", ".env.local"))
        folders = sorted(
            each.path
            for each in entries
            if each.is_dir(follow_symlinks=False)
            and not (each.name.startswith(".") or each.name in _PASSED_OVER)
        )
        self._listings[folder] = changed, files, folders, len(entries)
        return files, folders, len(entries)


def is_config(path: str) -> bool:
    return bool(_CONFIG_FILE.fullmatch(path.rpartition("/")[2]))


def may_hold_secrets(path: str) -> bool:
    name = path.rpartition("/")[2]
    return bool(_SETTINGS_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name))


def _changed(files: Iterable[str], stamps: dict[str, object]) -> Iterator[Path]:
    for file in files:
        if (now := stamp(file)) and now != stamps.get(file):
            stamps[file] = now
            yield Path(file)


def _text(path: Path) -> str:
    """Nothing for a FIFO or a device, whose opening can hang."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG(path.stat().st_mode):
            with path.open("rb") as file:
                data = file.read(_FILE_BYTES)
            return data.decode(codec_for(data), "replace").removeprefix(BOM)
    return ""


def _secrets_in(path: Path) -> Iterator[Secret]:
    text = _text(path)
    if form := _OTHER_FORMS.get(path.name):
        for before, value in form.findall(text):
            yield Secret("PASSWORD", value, ((before, ""),))
            yield from of_variable("PASSWORD", value)
    elif len(text.split()) == 1 and "=" not in text.rstrip("=\r\n") and ":" not in text:
        yield from of_variable(f"{path.stem.upper().lstrip('.')}_KEY", text)
    elif _SETTINGS_FILE.fullmatch(path.name):
        for name, double, single, bare in _SETTING.findall(text):
            value = double or single or re.split(r"[ \t]#", bare)[0]
            unescaped = re.sub(r'\\(["\\$])', r"\1", double.replace(r"\n", "\n"))
            for each in dict.fromkeys(filter(None, (value, unescaped))):
                yield from of_variable(name, each, in_secret_file=True)
    yield from by_shape(text)
