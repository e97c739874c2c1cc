"""Walks a shell line's syntax tree and collects what it needs.

tree-sitter and bash disagree on some lines. So the walk accepts only the shapes that it knows,
checks the text between and inside the tokens, and calls everything else unclear.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace
from tree_sitter import Node

from engine.repository import refusal, wishes
from engine.tools.needs import Confirm, Need, Reads, Runs, Unclear, Writes
from engine.tools.shell.budget import Budget, Spent
from engine.tools.shell.commands import (
    DEEPEST,
    TOO_DEEP,
    assignment_needs,
    command_needs,
    destinations,
)
from engine.tools.shell.expansions import doubts
from engine.tools.shell.parser import parse
from engine.tools.shell.programs import MEASURING, STREAMS, lists_files, unknown_file
from engine.tools.shell.words import Word, parse_word
from engine.tools.workspace import Workspace

_GROUPS = re.compile(
    r"program|list|pipeline|subshell|do_group|negated_command|(command|process)_substitution|"
    r"(compound|if|while|for|case)_statement|(elif|else)_clause|case_item|variable_assignments"
)
_WORDS = re.compile(
    r"word|number|(raw_|ansi_c_|translated_)?string|concatenation|(simple_|arithmetic_)?expansion|"
    r"brace_expression|extglob_pattern|regex|array|variable_name|test_operator"
)
_BLANK = re.compile(r"(?:\\\n)*[ \t](?:[ \t]|\\\n)*")
_MOST_FOLDERS = 32
_MOST_LINKS = 100
_KEPT_WORDS = 8  # of the command at which the budget ran out


def analyse(line: str, workspace: Workspace, folder: Path | None = None) -> list[Need]:
    walk = _Walk(workspace.home, {folder or workspace.cwd}, (), Budget())
    try:
        walk.script(line)
    except RecursionError:
        walk.needs.append(TOO_DEEP)
    except Spent:
        walk.needs.insert(0, Unclear("it is too long or too intricate"))  # the first reason given
    needs = list(_through_links(walk.needs))
    return list(dict.fromkeys([*_untrusted_git(needs, workspace), *needs]))


def _through_links(needs: Sequence[Need]) -> Iterator[Need]:
    """A link that the line itself makes is not there yet to be resolved."""
    links: list[tuple[Path, Path]] = []
    for need in needs:
        yield need
        if isinstance(need, Runs):
            links += need.links
        elif isinstance(need, Reads | Writes) and len(links) > _MOST_LINKS:
            yield Unclear("it makes too many links to follow", files_only=True)
        elif isinstance(need, Reads | Writes):
            path = need.path
            for link, target in reversed(links):
                if (named := Path(os.path.normpath(path))).is_relative_to(os.path.normpath(link)):
                    yield replace(need, path=(path := target / os.path.relpath(named, link)))


def _untrusted_git(needs: Sequence[Need], workspace: Workspace) -> list[Confirm]:
    """Allowing a git command is not allowing whatever a repository's settings have it run."""
    folders = {folder for need in needs if isinstance(need, Runs) for folder in need.git_folders}
    found = (wish for folder in sorted(folders) for wish in wishes(folder, workspace.environ))
    refused = [wish for wish in found if not workspace.consent.covers(str(wish))]
    return [Confirm(refusal(refused))] if refused else []


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _measures_files(words: Sequence[Word]) -> bool:
    text = " ".join(word.value or "?" for word in words)
    return bool(re.fullmatch(rf"xargs( -[0r])* ({'|'.join(MEASURING)})( -[lcwhs]+)*", text))


class _Walk:
    def __init__(
        self,
        home: Path,
        folders: set[Path],
        assigns: tuple[str, ...],
        budget: Budget,
        depth: int = 0,
    ) -> None:
        self.needs: list[Need] = []
        self._home = home
        self._assigns = assigns
        self._budget = budget
        self._depth = depth
        self._source = b""
        self._dashes: set[int] = set()  # where commands end whose last word, `-`, the parser lost
        self._listed = False  # the command at hand is piped a list of the files that a reader found
        self._start = folders
        self._here = folders  # where the shell may be, if the last command succeeded
        self._moves: list[Path] = []  # where any `cd` so far may have led

    def unclear(self, why: str, files_only: bool = False) -> None:
        self.needs.append(Unclear(why, files_only))

    def script(self, line: str) -> None:
        self._source = line.encode()
        self._budget.admit(self._source)
        root = parse(self._source)
        outside = self._source[: root.start_byte] + self._source[root.end_byte :]
        if root.has_error or outside.strip(b" \t\n"):
            self.unclear("its syntax is not understood")
        if re.search(r"[\r\v\f]|[^\s\\](\\\n)+\S", line):
            self.unclear("it has unusual spacing")
        self._visit(root)

    def _visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        kind = node.type
        if kind in ("command", "declaration_command", "unset_command"):
            self._command(node, redirects)
        elif kind == "redirected_statement":
            own = [child for child in node.named_children if child.type.endswith("_redirect")]
            if (body := node.child_by_field_name("body")) and own:
                self._note_lost_dash(body, own[0])
            self._check_spacing(node)
            if body:
                self._visit(body, [*own, *redirects])
            else:
                self._bare_redirects([*own, *redirects])
        elif kind in ("list", "pipeline", "negated_command"):
            self._group(node, redirects)  # the parser hangs the last command's on the whole list
        elif redirects:
            self._bare_redirects(redirects)
            self._visit(node)
        elif kind.endswith("_redirect"):
            self._bare_redirects([node])
        elif kind == "variable_assignment":
            self.needs += assignment_needs(_text(node), standalone=True)
            self._scan(node)
        elif kind == "test_command":
            self._test(node)
        elif _GROUPS.fullmatch(kind) and not _text(node).startswith(("((", "$((")):
            self._group(node)
        elif _WORDS.fullmatch(kind):
            self._scan(node)
        elif kind != "comment":
            named = f"it uses {'an' if kind[0] in 'aeiou' else 'a'} {kind.replace('_', ' ')}"
            self.unclear("its syntax is not understood" if node.is_error else named)
            self._group(node)  # a deny rule may still apply to what is inside

    def _group(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        before, moves = self._here, len(self._moves)
        chained = node.type == "list" and any(child.type == "&&" for child in node.children)
        if _text(node).startswith("`") and re.search(r"[\\`#]", _text(node)[1:-1]):
            self.unclear("it nests backticks or escapes within them")
        for left, right in pairwise(node.children):
            gap = self._gap(left, right)
            if gap.replace("\\\n", "").strip(" \t\n") or (right.type == "comment" and not gap):
                self.unclear("it has unusual spacing")
        if variable := node.child_by_field_name("variable"):
            self.needs += assignment_needs(f"{_text(variable)}=", standalone=True)
        children = node.named_children
        listed = False
        for child in children:
            self._listed, count = listed and child.type == "command", len(self.needs)
            self._visit(child, redirects if child == children[-1] else ())
            runs = [need for need in self.needs[count:] if isinstance(need, Runs)]
            piped = node.type == "pipeline" and child.type in ("command", "redirected_statement")
            listed = piped and len(runs) == 1 and runs[0].read_only and lists_files(runs[0].words)
            self._listed = False
            if not chained:
                self._here = before | set(self._moves[moves:])
        if node.type in ("for_statement", "while_statement") and self._moves[moves:]:
            self.unclear("it changes folder in a loop", files_only=True)

    def _command(self, node: Node, redirects: Sequence[Node]) -> None:
        words: list[Word] = []
        try:
            self._read_command(node, redirects, words)
        except Spent:
            if start := words[:_KEPT_WORDS]:  # enough for a deny rule to refuse it outright
                text = " ".join(word.text for word in start)
                self.needs.append(Runs((*(word.value for word in start), None), f"{text} …"))
            raise

    def _read_command(self, node: Node, redirects: Sequence[Node], words: list[Word]) -> None:
        self._check_spacing(node)
        own = [child for child in node.children if child.type.endswith("_redirect")]
        assigns = list(self._assigns)
        for child in node.children:
            if child.type == "variable_assignment":
                self.needs += assignment_needs(_text(child), standalone=False)
                word = self._word(child)
                if words:
                    words.append(word)
                else:
                    assigns.append(word.value or word.text)
            elif not child.type.endswith("_redirect"):
                words.append(self._word(child))
        words += [Word("-", "-")] * (node.end_byte in self._dashes)
        words += self._redirects([*own, *redirects])
        plain = not assigns and all(other.type != "heredoc_redirect" for other in redirects)
        is_cd = plain and words and words[0].value == "cd"
        followed = is_cd and len(self._moves) < _MOST_FOLDERS
        if self._listed and _measures_files(words) and not assigns:
            self.needs.append(
                Runs((*(word.value for word in words), None), _text(node), wrapper=True)
            )
            inner = [word for word in words[1:] if word.value not in ("-0", "-r")]
            self.needs.append(Runs((*(word.value for word in inner), None), _text(node), True))
        elif followed and (leads := destinations(words[1:], self._here)):
            run = Runs(("cd", words[1].value), _text(node), read_only=True)
            self.needs += [run, *(Reads(folder) for folder in leads)]
            self._moves += leads
            self._here = leads
        else:
            self.needs += self._budget.meter(
                command_needs(words, tuple(assigns), self._here, self._nested)
            )

    def _nested(self, line: str, assigns: tuple[str, ...]) -> list[Need]:
        if self._depth >= DEEPEST:
            return [TOO_DEEP]
        walk = _Walk(self._home, self._here, assigns, self._budget, self._depth + 1)
        try:
            walk.script(line)
        except Spent:
            self.needs += walk.needs
            raise
        self._moves += walk._moves  # `eval` moves this very shell
        self._here = self._here | walk._here
        return walk.needs

    def _bare_redirects(self, redirects: Sequence[Node]) -> None:
        if self._redirects(redirects):
            self.unclear("words follow a redirection")

    def _redirects(self, redirects: Sequence[Node]) -> list[Word]:
        """Gives the command's arguments that the parser took for part of a redirection."""
        arguments = []
        for node in redirects:
            if node.type == "heredoc_redirect":
                arguments += self._heredoc(node)
                continue
            self._check_spacing(node)
            words = [self._word(c) for c in node.named_children if c.type != "file_descriptor"]
            operator = next(child.type for child in node.children if not child.is_named)
            if words and not operator.endswith("&-"):
                self._redirect(operator, words.pop(0))
            arguments += words
        return arguments

    def _redirect(self, operator: str, target: Word) -> None:
        duplicates = operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target.value or "")
        if operator == "<<<" or duplicates or target.text.startswith(("<(", ">(")):
            return
        # Bash expands the word after `>&` twice.
        if operator == ">&" and not re.fullmatch(r"[\w./-]+", target.value or ""):
            self.unclear(f"it redirects to {target.text}")
        if (paths := target.paths(self._here)) is None:
            self.needs.append(unknown_file(target))
        access = Reads if operator == "<" else Writes
        self.needs += self._budget.meter(access(path) for path in set(paths or ()) - STREAMS)

    def _heredoc(self, node: Node) -> list[Word]:
        parts = {child.type: child for child in node.children}
        start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
        marker = start and re.fullmatch(r"""(['"]?)(\w+)\1""", _text(start))
        if not (start and end and marker):
            self.unclear("it has an unusual here-document")
            return []
        _, *lines = self._source[start.end_byte : end.end_byte].decode().split("\n")
        lines = [line.lstrip("\t") for line in lines] if "<<-" in parts else lines
        ends = [number for number, line in enumerate(lines) if line == marker[2]]
        if ends != [len(lines) - 1] or self._source[end.end_byte :][:1] not in b"\n":
            self.unclear("it has an unusual here-document")
        if not marker[1] and re.search(r"`|\$[(\[]|\$\{(?!\w+\})|\\\n", "\n".join(lines)):
            self.unclear("its here-document runs commands")
        arguments, operands = [], set(node.children_by_field_name("argument"))
        for child in node.named_children:
            if child.type.endswith("_redirect"):
                arguments += self._redirects([child])
            elif child in operands:
                arguments.append(self._word(child))
            elif not child.type.startswith(("heredoc_", "file_descriptor")):
                before, moves = self._here, len(self._moves)
                self._here = self._start | set(self._moves)
                self._visit(child)  # the rest of the line
                if self._moves[moves:]:
                    self.unclear("it changes folder beside a here-document", files_only=True)
                self._here = before
        return arguments

    def _test(self, node: Node) -> None:
        def tokens(node: Node) -> list[Node]:
            if node.type.endswith(("_expression", "test_command")):
                return [token for child in node.children for token in tokens(child)]
            return [node]

        words = [self._word(token) for token in tokens(node)]
        # `[[` evaluates numbers as arithmetic. `[` is a plain command: `>` redirects there.
        risky = r"-(eq|ne|lt|le|gt|ge|v)" if words[0].text == "[[" else r"[<>|&();]+=?|.*\n.*"
        gaps = (self._gap(left, right) for left, right in pairwise(tokens(node)))
        if any(re.fullmatch(risky, word.text) for word in words) or "\n" in "".join(gaps):
            self.unclear("it has a test that may do more than test")
        test = [Word("test", "test"), *words[1:-1]]
        self.needs += self._budget.meter(command_needs(test, (), self._here, self._nested))

    def _word(self, node: Node) -> Word:
        self._budget.spend()
        self._scan(node)
        return parse_word(_text(node), self._home)

    def _scan(self, node: Node) -> None:
        """Finds the commands inside a word."""
        self._budget.spend(0)
        kind, text = node.type, _text(node)
        if kind.endswith("_substitution") or kind == "subshell":
            self._visit(node)
            return
        self.needs += map(Unclear, doubts(node, text))
        if kind in ("concatenation", "variable_assignment", "simple_expansion") and (
            any(self._gap(left, right) for left, right in pairwise(node.children))
            or (kind == "simple_expansion" and re.search(r"\s", text))
        ):
            self.unclear("it has unusual spacing")
        for child in node.children:
            self._scan(child)

    def _check_spacing(self, node: Node) -> None:
        """Bash must see the same words on the same line."""
        for left, right in pairwise(node.children):
            gap = self._gap(left, right)
            may_touch = not left.is_named or left.type == "file_descriptor"
            may_touch |= right.type.endswith("_redirect") and _text(right)[:1] in "<>&"
            if not (
                _BLANK.fullmatch(gap) or (may_touch and not gap) or left.end_byte in self._dashes
            ):
                self.unclear("it has unusual spacing")

    def _note_lost_dash(self, body: Node, redirect: Node) -> None:
        """As in `python3 - <<END`."""
        last = body
        while last.type in ("list", "pipeline", "negated_command"):
            last = last.children[-1]
        if last.type == "command" and re.fullmatch(r"[ \t]+-[ \t]+", self._gap(body, redirect)):
            self._dashes.add(last.end_byte)

    def _gap(self, left: Node, right: Node) -> str:
        return self._source[left.end_byte : right.start_byte].decode()
