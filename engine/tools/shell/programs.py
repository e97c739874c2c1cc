"""What well-known programs read and write, and when they do nothing but read."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from itertools import product
from pathlib import Path

from msgspec import Struct

from engine.tools.needs import Depth, Need, Reads, Unclear, Writes
from engine.tools.shell.git_lines import git_line
from engine.tools.shell.words import Word

STREAMS = {Path("/dev", name) for name in ("null", "stdin", "stdout", "stderr", "fd/1", "fd/2")}


class Reader(Struct, frozen=True):
    """A program that only reads, but for the options that write, run or reach other files."""

    short: str = ""
    long: str = ""
    patterns: bool = False  # some of its operands are not files

    def harmless(self, word: Word) -> bool:
        if word.value is None:
            # A glob could expand to a file that is named like an option.
            wild_start = word.pattern is not None and word.pattern[0] in "*?[-"
            return word.pattern is not None and not (wild_start and (self.short or self.long))
        name = word.value.partition("=")[0]
        if name.startswith("--") and name != "--":  # any start of a long option stands for it
            return not any(option.startswith(name[2:]) for option in self.long.split())
        return not (name.startswith("-") and set(name) & set(self.short))


_GREP = Reader("Rf", "dereference-recursive file exclude-from", patterns=True)
READERS = {
    **dict.fromkeys(("cat", "head", "nl", "stat", "cmp", "comm", "readlink"), Reader()),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    "tail": Reader(),
    "uniq": Reader(),
    "cut": Reader(),
    "realpath": Reader(),
    "ls": Reader(long="dereference", short="L"),
    "wc": Reader(long="files0-from"),
    "du": Reader("LX", "files0-from dereference exclude-from"),
    "diff": Reader("Xl", "from-file to-file exclude-from paginate"),
    "sort": Reader("oT", "output compress-program files0-from temporary-directory random-source"),
    "rg": Reader("Lfz", "pre hostname-bin search-zip follow file ignore-file", patterns=True),
    "find": Reader(patterns=True),
    "sed": Reader(patterns=True),
    "git": Reader(
        "OSX",
        "output ext-diff textconv no-index contents help show-signature exclude-from "
        "exclude-per-directory ignore-revs-file pathspec-from-file submodule open-files-in-pager "
        "filters",
    ),
}
_NO_FILES = {"echo", "pwd", "true", "false", ":", "basename", "dirname", "which", "whoami"}
_NO_FILES |= {"uname", "id", "tr", "seq", "nproc", "sleep", "type"}
# Asked only for its version, none of these runs anything of the project's.
_TELLS_VERSION = re.compile(
    r"(python|pip)[\d.]*|node|npm|git|uv|ruby|perl|php|gcc|g\+\+|cc|clang|make|cmake|bash|rg|jq"
    r"|curl|docker|java|deno|bun|ruff|sqlite3|psql|gh"
)
_OTHER_READERS = {"awk", "base64", "cp", "jq", "less", "more", "od", "strings", "tac", "xxd", "mv"}
_OTHER_READERS |= {"ln"}  # The rest of the line may read through the link.
_WRITES_EVERY_OPERAND = {"tee", "touch", "rm", "rmdir", "mkdir", "truncate", "chmod", "chown", "mv"}
_REMOVES = {"rm", "unlink", "shred"}
_WRITES_EVERY_OPERAND |= _REMOVES
_WRITES_TREES = {"rm", "chmod", "chown"}
_WRITES_LAST_OPERAND = {"cp", "mv", "ln", "install"}
_LISTS_FILES = re.compile(r"find |git ls-files (?!.*--format)|rg --files |(git grep|grep|rg) -\w*l")
# These show no text of a file, so a name that xargs splits wrongly gives nothing away.
MEASURING = ("wc", "ls", "du", "stat", "basename", "dirname")
_FIND_MEASURES = rf"\0-exec\0({'|'.join(MEASURING)})(\0-[lcwhs]+)*\0{{}}\0[+;](?=\0|$)"
_FIND_ACTS = re.compile(r"-(exec|ok|delete|fprint|fls|files0|follow).*|-[A-KM-Z]*L[A-Z]*")
_GIT_READS = {"status", "diff", "log", "show", "blame", "rev-parse", "rev-list", "ls-files"}
_GIT_READS |= {"describe", "shortlog", "merge-base", "grep", "ls-tree", "show-ref", "cat-file"}
_GIT_READS |= {"check-ignore", "name-rev", "count-objects"}
_GIT_VALUED = r"-[bBoc]|--(branch|depth|origin|filter|initial-branch|reason|template)"
_GIT_SHOWS_TEXT = re.compile(
    r"(^| )(-\w*[puUvLc]|--(patch|unified|v(e|$| )|cc|dd|word|diff|binary|remerge|check))"
)
_GIT_LISTS = re.compile(
    r"branch( (-[arv]+|--all|--list|--show-current))*|remote( -v)?|tag( -l| --list)?|stash list"
    r"|worktree list|reflog( show)?( -n ?\d+| -\d+)?|config (--get )?user\.(name|email)|version"
)
# These write nothing but the running loop's own files.
_OF_THE_LOOP = re.compile(r"(emit|tools\0(task|memory\0(list|search|show|prime)))\0")


def is_read_only(program: str, args: Sequence[Word], folders: Set[Path]) -> bool:
    values = [word.value for word in args if word.value is not None]
    known = len(values) == len(args)
    if program in _NO_FILES:
        return known
    if _TELLS_VERSION.fullmatch(program) and known and values == ["--version"]:
        return True
    if known and re.fullmatch(
        r"python[\d.]* -V|(node|npm) -v|java -version", " ".join([program, *values])
    ):
        return True
    if program == "tiller":
        return bool(_OF_THE_LOOP.match("".join(f"{word.value}\0" for word in args[:3])))
    if program == "printf":
        return known and not any(re.search(r"^-v|%[^a-zA-Z%]*+[a-zA-Z]?n", text) for text in values)
    if program == "date":
        return known and all(text == "-u" or text.startswith("+") for text in values)
    if program not in READERS or not all(map(READERS[program].harmless, args)):
        return False
    match program:
        case "find":
            rest = re.sub(_FIND_MEASURES, "", "\0".join(values)).split("\0")
            return known and not any(map(_FIND_ACTS.fullmatch, rest))
        case "sed":
            return known and bool(re.fullmatch(r"-n\0[\d,$]+p(\0[^-\0][^\0]*)*", "\0".join(values)))
        case "uniq":  # a second operand is written to
            return known and len(_operands(args)) < 2
        case "diff":  # in folders it follows links
            return known and not any(os.path.isdir(f / name) for f in folders for name in values)
        case "git":
            return known and _git_only_reads(values, folders)
    return True


def lists_files(words: Sequence[str | None]) -> bool:
    """Whether this command, if it only reads, prints nothing but names of files."""
    text = " ".join([*(word or "" for word in words), ""])
    return bool(_LISTS_FILES.match(text)) and "printf" not in text


def _git_only_reads(args: list[str], folders: Set[Path]) -> bool:
    while args[:1] == ["--no-pager"] or (args[:1] == ["-C"] and len(args) > 1):
        if args[0] == "-C":
            folders = {Path(os.path.realpath(folder / args[1])) for folder in folders}
        args = args[1 + (args[0] == "-C") :]
    if args[:1] == ["grep"] and any(
        re.match(r"-[a-zA-Z]*f|--(fi|no-exc|untr|rec)", a) for a in args
    ):
        return False
    # Git would take a folder with these files for a repository, and run what its config names.
    if any(os.path.isfile(up / "HEAD") for folder in folders for up in (folder, *folder.parents)):
        return False
    return bool(args) and (args[0] in _GIT_READS or bool(_GIT_LISTS.fullmatch(" ".join(args))))


def file_needs(program: str, args: Sequence[Word], folders: Set[Path]) -> Iterator[Need]:
    """The files that the arguments name, for the programs known here."""
    operands = _operands(args)
    options = " ".join(word.value for word in args if word.value and word.value[0] == "-")
    if program == "git":
        rest = [word for word in args if word.value != "--no-pager"]
        while len(rest) > 1 and rest[0].value == "-C":
            if (entered := rest[1].paths(folders)) is None:
                yield unknown_file(rest[1])
            folders, rest = set(entered or folders), rest[2:]
            yield from map(Reads, folders)
        yield from _git_reads(_operands(rest), options, folders)
    elif program in READERS or program in _OTHER_READERS:
        yield from _reads(program, operands, options, folders)
    for word in _written(program, args, operands, options):
        if (paths := word.paths(folders)) is None:
            yield unknown_file(word)
            paths = list(word.likely_paths(folders)) if program in _REMOVES else None
        for path in set(paths or ()) - STREAMS:
            moved = program == "mv" and word is not operands[-1]
            whole, removes = moved or program in _WRITES_TREES, program in _REMOVES
            yield Writes(path, by_command=True, whole=whole, removes=removes)
            if program in _WRITES_LAST_OPERAND and word is operands[-1] and os.path.isdir(path):
                sources = (found for w in operands[:-1] for found in w.paths(folders) or ())
                yield from (Writes(path / source.name, by_command=True) for source in sources)


def links_made(
    program: str, args: Sequence[Word], folders: Set[Path]
) -> Iterator[tuple[Path, Path]]:
    """Each name that may be a link afterwards, with where it would lead."""
    if program not in ("ln", "mv", "cp") or not (operands := _operands(args)):
        return
    options = " ".join(word.value for word in args if word.value and word.value[0] == "-")
    symbolic = program != "mv" and re.search(r"(^| )(-\w*s|--sym)", options)
    if program == "cp" and not (symbolic or re.search(r"(^| )(-\w*l|--link)", options)):
        return
    places = (operands[-1].paths(folders) or ()) if len(operands) > 1 else folders
    for word, place in product(operands[:-1] or operands, places):
        for source in word.paths(folders) or ():
            link = place / source.name if os.path.isdir(place) else place
            from_link = symbolic and not re.search(r"(^| )(-\w*r|--rel)", options)
            yield from (
                (link, to) for to in (word.paths({link.parent}) or () if from_link else [source])
            )


def unknown_file(word: Word) -> Unclear:
    return Unclear(f"there is no telling which file {word.text} is", files_only=True)


def _operands(args: Sequence[Word]) -> list[Word]:
    end = next((i for i, word in enumerate(args) if word.value == "--"), len(args))
    before = [word for word in args[:end] if not re.match("-.", word.value or "")]
    return [*before, *args[end + 1 :]]


def _written(program: str, args: Sequence[Word], operands: list[Word], options: str) -> list[Word]:
    if program in _WRITES_EVERY_OPERAND:
        return operands
    if program in _WRITES_LAST_OPERAND:
        return operands if re.search(r"(^| )(-\w*t|--t)", options) else operands[-1:]
    if program == "sed" and re.search(r"(^| )(-\w*i|--i)", options):
        return operands[1:]
    if program == "git":
        return _git_destination(args)
    if program == "dd":
        return [Word(w.text, w.value[3:]) for w in args if w.value and w.value.startswith("of=")]
    return []


def _git_destination(args: Sequence[Word]) -> list[Word]:
    """The folder that a new repository or worktree takes, or that one leaves."""
    line = git_line(["git", *(word.value for word in args)])
    operands = line.operands(_GIT_VALUED) if line and "-C" not in line.options else []
    match line and line.command, *operands:
        case ("init", name) | ("clone", _, name) | ("worktree", "add" | "remove", name, *_):
            return [word for word in args if name and word.value == name][:1]
    return []


def _reads(program: str, operands: list[Word], options: str, folders: Set[Path]) -> Iterator[Need]:
    depth: Depth = "itself"
    if program == "rg":
        depth = "all" if re.search(r"(^| )(-\w*[ug]|--(no-ig|unr|i?glob))", options) else "project"
    elif (
        program.endswith("grep") and re.search(r"(^| )(-\w*[rRd]|--(rec|der|di))", options)
    ) or program in ("diff", "cp", "mv", "ln"):
        depth = "all"
    has_patterns = program in READERS and READERS[program].patterns
    named = 0
    for word in operands[:-1] if program in ("cp", "mv", "ln") else operands:
        if (paths := word.paths(folders)) is None:
            yield unknown_file(word)
        files = [p for p in paths or () if not has_patterns or os.path.lexists(p)]
        named += bool(files) and word is not operands[0]
        yield from (Reads(p, depth, program not in READERS) for p in files if p not in STREAMS)
    # After an option such as `-A 3`, what looks like a file may be the pattern.
    if has_patterns and depth != "itself" and (not named or re.search("-[ABCmetg]|--", options)):
        yield from (Reads(folder, depth) for folder in folders)


def _git_reads(operands: list[Word], options: str, folders: Set[Path]) -> Iterator[Need]:
    command = operands[0].value if operands else None
    if command not in _GIT_READS:
        return
    for word in operands[1:]:
        if (paths := word.paths(folders)) is None:
            yield unknown_file(word)
        # What git searches for may look like a path.
        yield from (
            Reads(path) for path in paths or () if command != "grep" or os.path.lexists(path)
        )
        if word.value and ":" in word.value:  # as in HEAD:.env
            yield from (Reads(folder / word.value.rpartition(":")[2]) for folder in folders)
    if command in ("diff", "show", "grep", "cat-file") or _GIT_SHOWS_TEXT.search(options):
        names = [word.value or "" for word in operands[1 + (command == "grep") :]]
        for folder in folders:
            present = all(name == "HEAD" or os.path.lexists(folder / name) for name in names)
            yield Reads(folder, "project")
            if not (names and all(":" in name for name in names)):
                yield Reads(
                    folder, "tracked" if present and command in ("diff", "grep") else "history"
                )
