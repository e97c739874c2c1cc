"""Which of git's settings a confined command may change: those that make git run nothing."""

import os
import re
from pathlib import Path

from engine.process.git import Git

# These match `key=value`.
_HARMLESS = re.compile(
    r"(?:core\.(?:repositoryformatversion|filemode|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf|eol|safecrlf|sparsecheckout(?:cone)?|quotepath|commentchar|whitespace"
    r"|longpaths|untrackedcache|abbrev|bare)|user\.(?:name|email)|init\.defaultbranch|gc\.auto"
    r"|extensions\.(?:worktreeconfig|objectformat|refstorage|relativeworktrees)"
    r"|branch\.autosetup\w+|branch\..+\.(?:merge|rebase|description|\w+-merge-base)"
    r"|remote\..+\.(?:fetch|push|tagopt|prune|mirror|promisor|partialclonefilter)"
    r"|submodule\.(?:active|recurse|.+\.(?:active|branch))|(?:commit|tag)\.gpgsign"
    r"|pull\.(?:rebase|ff)|push\.(?:default|autosetupremote|followtags)|fetch\.prune"
    r"|merge\.(?:ff|conflictstyle)|rebase\.(?:autosquash|autostash|updaterefs)"
    r"|diff\.(?:renames|algorithm)|lfs\.repositoryformatversion"
    r"|(?:index|rerere|color|advice|status)\.[\w.]+)=.*"
    # `NAME::ADDRESS` would have git run a helper of that name.
    r"|(?:(?:remote|submodule)\..+\.(?:push)?url|branch\..+\.(?:push)?remote|remote\.pushdefault)"
    r"=(?!-|[\w+.-]*::).*|submodule\..+\.update=(?:checkout|rebase|merge|none)",
    re.I | re.S,
)


def is_harmless(key: str, value: str) -> bool:
    return "=" not in key and bool(_HARMLESS.fullmatch(f"{key}={value}"))


def entries(text: bytes) -> set[tuple[str, str]] | None:
    """None if git cannot read it."""
    listed = _git().run("config", "--file", "-", "--list", "-z", input=text)
    pairs = (entry.partition("\n") for entry in os.fsdecode(listed.stdout).split("\0") if entry)
    return None if listed.returncode else {(key, value) for key, _, value in pairs}


def text_of(settings: set[tuple[str, str]]) -> bytes:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'

    lines = []
    for key, value in sorted(settings):
        section, _, rest = key.partition(".")
        middle, _, name = rest.rpartition(".")
        header = f"{section} {quoted(middle)}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {quoted(value)}\n")
    return os.fsencode("".join(lines))


def _git() -> Git:
    return Git(Path("/"), {"PATH": os.environ.get("PATH", os.defpath)})
