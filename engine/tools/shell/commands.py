"""What one command of a shell line needs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence, Set
from pathlib import Path

from engine.tools.needs import Need, Reads, Runs, Unclear
from engine.tools.shell.programs import file_needs, is_read_only, links_made
from engine.tools.shell.words import DEEPEST_PATH, Word
from engine.tools.shell.wrappers import SHELLS, WRAPPERS, run_by_find, unwrap

DEEPEST = 8  # commands that run commands; each level reads the rest of the line again
TOO_DEEP = Unclear("it is nested too deeply")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_SHELL_VARIABLES = re.compile(r"BASH\w*|ENV|PS4|SHELLOPTS|PROMPT_COMMAND|OPTIND|S?RANDOM|HISTCMD")
_PLAIN_VARIABLES = re.compile(r"CI|NO_COLOR|FORCE_COLOR|LANG|LC_ALL|TZ|RUST_BACKTRACE")
# They run text as commands, or change what later words mean. The keywords among them only reach
# this far when the parser has misread the line.
_OPAQUE = re.compile(
    r"alias|trap|let|hash|enable|shopt|mapfile|readarray|fc|compgen|complete|bind|coproc|watch|"
    r"su|flock|script|parallel|chroot|strace|if|then|elif|else|fi|for|select|while|until|do|done|"
    r"case|esac|function|[!{}]|\[\[|\]\]"
)
_TAKE_VARIABLE_NAMES = {"read", "unset", "export", "declare", "typeset", "local", "readonly"}
_TAKE_VARIABLE_NAMES |= {"getopts", "wait"}


def assignment_needs(text: str, standalone: bool) -> Iterator[Need]:
    name = text.partition("=")[0].rstrip("+")
    if _SHELL_VARIABLES.fullmatch(name) or not name.isidentifier():
        yield Unclear(f"it sets {name}")
    elif name in ("HOME", "CDPATH", "GLOBIGNORE"):
        yield Unclear(f"it sets {name}", files_only=True)
    # A variable that is already exported would change what later commands do.
    if standalone and (not name.islower() or re.search("_proxy|_config", name)):
        yield Runs((text,), text)


def destinations(args: Sequence[Word], folders: Set[Path]) -> set[Path] | None:
    """Where `cd` with these arguments may lead."""
    if len(args) != 1 or not (name := args[0].value) or name.startswith("-"):
        return None
    if any(f"{folder}/{name}".count("/") > DEEPEST_PATH for folder in folders):
        return None
    # The shell tries `..` by name first, then through links.
    ways = (os.path.normpath, os.path.realpath)
    return {Path(way(folder / name)) for folder in folders for way in ways}


def command_needs(
    words: Sequence[Word],
    assigns: tuple[str, ...],
    folders: Set[Path],
    script_needs: Callable[[str, tuple[str, ...]], Sequence[Need]],
    depth: int = 0,
) -> Iterator[Need]:
    if depth > DEEPEST:
        yield TOO_DEEP
        return
    own: list[str] = []
    for word in words:
        if not (name := _ASSIGNMENT.match(word.value or word.text)):
            break
        if word.value is None and not word.text.endswith('"'):
            yield Unclear(f"{word.text} may split into several words")
        own.append(word.value or word.text)
        yield from assignment_needs(name[0], standalone=len(own) == len(words))
    if not (words := words[len(own) :]):
        return
    assigns = tuple(
        a for a in (*assigns, *own) if not _PLAIN_VARIABLES.fullmatch(a.partition("=")[0])
    )
    values = tuple(word.value for word in words)
    text = " ".join([*assigns, *(word.text for word in words)])
    if values[0] is None:
        yield Unclear(f"the name of the program, {words[0].text}, is computed")
        return
    program, args = values[0].rpartition("/")[2], words[1:]
    genuine = program == values[0] and not assigns  # `./ls` and `PATH=. ls` could be anything
    wrapper = read_only = False
    if program == "command" and values[1:2] in (("-v",), ("-V",)):
        read_only = None not in values
    elif program in WRAPPERS:
        if (inner := unwrap(program, args)) is None:
            yield Unclear(f"the options of {program} hide what it runs")
        elif inner:
            wrapper = WRAPPERS[program].harmless and not _ASSIGNMENT.match(inner[-1].text)
            yield from command_needs(inner, assigns, folders, script_needs, depth + 1)
    elif program in SHELLS or program == "eval":
        if (script := _script(program, values[1:])) is not None:
            # Other shells read some lines differently from how they are parsed here.
            wrapper = program in ("bash", "eval")
            yield from script_needs(script, assigns)
        elif program == "eval" or not _names_script_file(values[1:]):
            yield Unclear(f"there is no telling what {program} would run")
    elif _OPAQUE.fullmatch(program) or _hides_code(program, args):
        yield Unclear(f"it uses {program}")
    elif program in ("cd", "pushd", "popd"):
        yield Unclear(f"there is no telling where {program} leads", files_only=True)
    elif program in ("test", "["):
        read_only = None not in values
        named = (value for value in values[1:] if value and "/" in value)
        yield from (Reads(folder / value) for value in named for folder in folders)
    else:
        read_only = is_read_only(program, args, folders)
        yield from file_needs(program, args, folders)
        for inner in run_by_find(args) if program == "find" else ():
            inner = [word for word in inner if word.value is not None] if read_only else inner
            yield from command_needs(inner, assigns, folders, script_needs, depth + 1)
    places = _git_folders(args, folders) if program == "git" else frozenset()
    links = tuple(links_made(program, args, folders))
    yield Runs(values, text, read_only and genuine, wrapper and genuine, assigns, places, links)


def _git_folders(args: Sequence[Word], folders: Set[Path]) -> frozenset[Path]:
    words = iter(word.value or "" for word in args)
    while (option := next(words, "")).startswith("-"):
        value = next(words, "") if option in ("-C", "-c", "--git-dir", "--work-tree") else ""
        if option == "-C":
            folders = {Path(os.path.realpath(folder / value)) for folder in folders}
    return frozenset(folders)


def _script(program: str, args: Sequence[str | None]) -> str | None:
    if program == "eval":
        return None if None in args else " ".join(filter(None, args))
    is_inline = len(args) > 1 and re.fullmatch("-[eux]*c[eux]*", args[0] or "")
    return args[1] if is_inline and not (args[1] or "").startswith(("-", "+")) else None


def _names_script_file(args: Sequence[str | None]) -> bool:
    first = next((arg for arg in args if not re.fullmatch("-[euxn]+", arg or "")), None)
    return first is not None and not first.startswith(("-", "+", "/dev/", "/proc/"))


def _hides_code(program: str, args: Sequence[Word]) -> bool:
    """Bash evaluates the subscript in a variable's name, and that can run commands."""
    if program in ("test", "[", "printf"):
        return any((word.value or "").startswith("-v") for word in args)
    if program in ("source", "."):
        return not _names_script_file([word.value for word in args])
    if program not in _TAKE_VARIABLE_NAMES:
        return False
    names = (word.text.partition("=")[0] for word in args)
    plain = r"-[rxfp]+|[A-Za-z_]\w*|\d+" + (r"|\$(!|\w+)" if program == "wait" else "")
    return any(not re.fullmatch(plain, name) or _SHELL_VARIABLES.fullmatch(name) for name in names)
