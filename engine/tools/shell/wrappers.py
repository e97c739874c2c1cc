"""Commands that run another command."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from engine.tools.shell.words import Word


class Wrapper(Struct, frozen=True):
    flags: str = ""  # a pattern for the options that stand alone
    valued: str = ""  # and for those that take a value
    operands: int = 0
    harmless: bool = True  # needs no rule of its own


WRAPPERS = {
    "env": Wrapper(),
    "builtin": Wrapper(),
    "command": Wrapper(),
    "exec": Wrapper(),
    "nohup": Wrapper(harmless=False),
    "time": Wrapper("-p"),
    "nice": Wrapper(r"-\d+", "-n|--adjustment"),
    "stdbuf": Wrapper(valued="-[ioe]"),
    "timeout": Wrapper("--foreground|--preserve-status|-v", "-[ks]|--kill-after|--signal", 1),
    "xargs": Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[nPLdI]|--max-args|--max-procs"),
    "setsid": Wrapper("-[fw]|--fork|--wait", harmless=False),
    "ionice": Wrapper("-t", "-[cn]", harmless=False),
    "busybox": Wrapper(harmless=False),
    "sudo": Wrapper("-[EHnk]+", "-[ug]", harmless=False),
    "doas": Wrapper("-n", "-u", harmless=False),
}
SHELLS = {"bash", "sh", "dash", "zsh", "ksh"}


def unwrap(program: str, args: Sequence[Word]) -> list[Word] | None:
    """The command inside, or None if the options hide where it starts."""
    wrapper, rest = WRAPPERS[program], list(args)
    placeholder = None
    while rest and (option := rest[0].value or "").startswith("-"):
        del rest[0]
        if option == "--":
            break
        if re.fullmatch(wrapper.flags, option):
            continue
        valued = re.fullmatch(f"({wrapper.valued})(.*)", option, re.S)
        if not (wrapper.valued and valued and (valued[2] or rest)):
            return None
        if (value := valued[2] or rest.pop(0).value) is None:
            return None
        if valued[1] == "-I":
            placeholder = value
    if any(word.value is None for word in rest[: wrapper.operands]):
        return None
    inner = rest[wrapper.operands :]
    if program == "xargs" and inner:
        return [*_filled(inner, placeholder), Word("...")]
    return inner


def run_by_find(args: Sequence[Word]) -> Iterator[list[Word]]:
    inner: list[Word] | None = None
    for word in [*args, Word(";", ";")]:
        if inner is None:
            inner = [] if word.value in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word.value == ";" or (word.value == "+" and inner and inner[-1].value == "{}"):
            yield _filled(inner, "{}")
            inner = None
        else:
            inner.append(word)


def _filled(words: Sequence[Word], placeholder: str | None) -> list[Word]:
    return [Word(w.text) if placeholder and placeholder in (w.value or "") else w for w in words]
