"""Judges what a call needs: deny rules first, then protected paths, then allow rules and mode."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, assert_never

from msgspec import Struct, field

from engine.masking.files import is_private_key
from engine.protocol.items import Mode
from engine.repository import committed_files
from engine.tools.needs import (
    Beyond,
    Confirm,
    Depth,
    Need,
    Reads,
    Runs,
    Unclear,
    Uses,
    Wider,
    Writes,
    only_reads,
)
from engine.tools.output import spill_dir
from engine.tools.permissions.protected import protected_why, runs_later
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.permissions.rules import NETWORK, Rule
from engine.tools.permissions.suggestions import command_rule, network_rule, path_rule
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.shell.git_lines import git_line
from engine.tools.verdicts import Reject
from engine.tools.walk import project_files
from engine.tools.workspace import SCRATCHPAD_VARIABLE as SCRATCHPAD_VARIABLE
from engine.tools.workspace import Workspace, real

_SEARCHED_FILES = 50_000
# Beside a download, these need no rule for the network: they have no use for it.
_OFFLINE_PROGRAMS = (
    "cd",
    "mkdir",
    "rm",
    "cp",
    "mv",
    "touch",
    "tee",
    "chmod",
    "tail",
    "head",
    "set",
)
_OWN_DEVICES = re.compile(r"/dev/(tty|zero|(tcp|udp|shm|fd)/.*)")


class Concern(Struct, frozen=True):
    """A reason to ask. `rule` would settle it for good."""

    why: str
    rule: str | None = None
    protected: bool = False
    reach: Literal["network", "outside"] | None = None  # what a yes would give a command


def read_denial(rules: Rulebook, path: Path) -> Rule | None:
    return _path_rule(rules.deny, "read", path)


def _path_rule(rules: Sequence[Rule], access: str, path: Path) -> Rule | None:
    if not any(rule.restricts(access) for rule in rules):
        return None
    names = {Path(os.path.normpath(path)), real(path.parent) / path.name, real(path)}
    covering = (rule for rule in rules for name in names if rule.covers_path(access, name))
    return next(covering, None)


def _may_hold(folder: Path, depth: Depth, rules: Sequence[Rule], access: str = "read") -> bool:
    if depth in ("tracked", "history"):
        known = committed_files(folder, os.environ, ever=depth == "history")
        return known is None or any(r.covers_path(access, file) for r in rules for file in known)
    if depth == "project":
        files = (folder / name for name in project_files(folder))
    else:
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return any(
        count > _SEARCHED_FILES or any(rule.covers_path(access, file) for rule in rules)
        for count, file in enumerate(files, 1)
    )


def _harmless(need: Need) -> bool:
    return only_reads(need) or (isinstance(need, Uses) and need.read_only)


def _changes_files(need: Need) -> bool:
    if isinstance(need, Runs) and not need.read_only and (line := git_line(need.words)):
        return not (line.only_looks or line.command in ("fetch", "config"))
    return isinstance(need, Writes)


def spellings_of(run: Runs) -> list[tuple[str | None, ...]]:
    """A denied program stays denied by any path, and with options before its subcommand."""
    program, *rest = run.words
    tails = [rest]
    while rest and (rest[0] or "").startswith("-") and len(tails) < 20:
        has_value = rest[0] in ("-C", "-c", "--git-dir", "--work-tree")
        tails.append(rest := rest[1 + (has_value and program == "git") :])
    names = {program, program and program.rpartition("/")[2].lower()}
    return [(name, *tail) for name in names for tail in tails]


class Policy(Struct, frozen=True):
    workspace: Workspace
    rules: Rulebook
    mode: Mode
    tool: str
    sandbox: Sandbox
    runs_commands: bool = False
    # A line can name one folder in many ways, and each would walk it again.
    searches: dict[tuple[Path, Depth], bool] = field(default_factory=dict)

    def judge(self, needs: Sequence[Need], must_ask: str | None = None) -> Reject | list[Concern]:
        """No concerns means that the call may run. Blocking."""
        if rule := self._covering(self.rules.deny, needs):
            return Reject(f"Denied by the rule {rule.text}. Do not try to get around it.")
        concerns = [Concern(must_ask or "A hook asks.")] if must_ask is not None else []
        if self.mode == "plan" and not all(map(_harmless, needs)):
            if not self.runs_commands or any(map(_changes_files, needs)):
                return Reject("Denied: plan mode is on, so change nothing.")
            concerns.append(Concern("Plan mode is on, and this may do more than read."))
        if rule := self._covering(self.rules.ask, needs):
            concerns.append(Concern(f"The rule {rule.text} always asks."))
        concerns += dict.fromkeys(filter(None, map(self._concern, needs)))
        if not any(concern.reach == "outside" for concern in concerns):
            concerns += self._about_network(needs)
        if concerns and self.mode == "dontask":
            return Reject(f"Denied: dontask mode asks for no approval. {concerns[0].why}")
        return concerns

    def wants_network(self, needs: Sequence[Need]) -> Beyond | None:
        """Unless commands have it anyway."""
        offline = self.mode == "sandbox" or not self.sandbox.config.network
        wishes = (n for n in needs if isinstance(n, Beyond) and n.reach == "network" and offline)
        return next(wishes, None)

    @property
    def _confines(self) -> bool:
        """Whether the sandbox stands in for rules and approval."""
        return self.mode == "sandbox" and self.runs_commands

    def _about_network(self, needs: Sequence[Need]) -> list[Concern]:
        """Every program of the line gets it, so each needs a rule."""
        rules = [rule for rule in self.rules.allow if rule.tool == NETWORK]
        if not (wish := self.wants_network(needs)) or any(not rule.command for rule in rules):
            return []
        runs = [need for need in needs if isinstance(need, Runs) and not only_reads(need)]
        wanted = [
            network_rule(run)
            for run in runs
            if run.words[0] not in _OFFLINE_PROGRAMS
            if not any(
                r.command and r.command.surely_covers((*run.assigns, *run.words)) for r in rules
            )
        ]
        if not runs or any(isinstance(need, Unclear) and not need.files_only for need in needs):
            wanted.append(None)
        return [Concern(wish.why, rule, reach="network") for rule in dict.fromkeys(wanted)]

    def _network_guard(self, rules: Sequence[Rule], needs: Sequence[Need]) -> Rule | None:
        """Outside the sandbox a command has the network too."""
        if not any(isinstance(need, Beyond) for need in needs):
            return None
        for rule in (rule for rule in rules if rule.tool == NETWORK):
            if not rule.command or self._covering([rule.command], needs):
                return rule
        return None

    @property
    def _guards(self) -> list[Rule]:
        return self.rules.deny + self.rules.ask

    def _is_whole_tool(self, rule: Rule) -> bool:
        as_bash = self.runs_commands and rule.names("bash")
        return rule.pattern is None and (as_bash or rule.names(self.tool))

    def _covering(self, rules: Sequence[Rule], needs: Sequence[Need]) -> Rule | None:
        by_need = (self._covering_need(rules, need) for need in needs)
        found = next(filter(self._is_whole_tool, rules), None) or next(filter(None, by_need), None)
        return found or self._network_guard(rules, needs)

    def _covering_need(self, rules: Sequence[Rule], need: Need) -> Rule | None:
        match need:
            case Reads(path):
                return _path_rule(rules, "read", path)
            case Writes(path):
                return _path_rule(rules, "edit", path)
            case Runs():
                spellings = [*spellings_of(need), (*need.assigns, *need.words)]
                return next((r for r in rules if any(map(r.surely_covers, spellings))), None)
            case Uses(subject):
                return next((r for r in rules if r.covers_subject(self.tool, subject)), None)
        return None

    def _concern(self, need: Need) -> Concern | None:
        match need:
            case Reads():
                return self._about_reading(need)
            case Writes():
                return self._about_writing(need)
            case Runs():
                return self._about_running(need)
            case Confirm(why):
                return Concern(why)
            case Wider(why):
                return Concern(why) if self.mode == "sandbox" else None
            case Beyond(reach, why):
                return Concern(why, reach=reach) if reach == "outside" else None
            case Unclear(why, files_only):
                # The sandbox itself enforces the rules that name files.
                at_stake = (
                    (r.words and not files_only)
                    or (
                        (r.restricts("read") or r.restricts("edit"))
                        and not (self._confines and r.paths)
                    )
                    for r in self._guards
                )
                if self._unrestricted() and not any(at_stake):
                    return None
                return Concern(f"The command cannot be checked against the rules: {why}.")
            case Uses(asks=False):
                return None
            case Uses(subject):
                allowed = any(rule.covers_subject(self.tool, subject) for rule in self.rules.allow)
                if allowed or self.mode == "bypass":
                    return None
                rule = f"{self.tool}({subject})" if subject else self.tool
                return Concern(f"No rule allows {rule}.", rule)
        assert_never(need)

    def _unrestricted(self) -> bool:
        """Whether the mode or a bare rule lets this tool do anything that is not forbidden."""
        by_mode = self.mode == "bypass" or self._confines
        return by_mode or any(map(self._is_whole_tool, self.rules.allow))

    def _allows(self, access: str, path: Path) -> bool:
        target = real(path)
        return self._unrestricted() or any(r.covers_path(access, target) for r in self.rules.allow)

    def _about_reading(self, need: Reads) -> Concern | None:
        target = real(need.path)
        name = self.workspace.show(target)
        if need.depth != "itself" and self._may_hold_denied(target, need.depth):
            return Concern(f"A search of {name} may show files that a deny or ask rule covers.")
        if not need.by_command and is_private_key(target) and not self._allows_by_name(target):
            return Concern(f"{name} is a private key, which the model would see.", protected=True)
        if self.workspace.holds(target) or target.is_relative_to(real(spill_dir())):
            return None
        if need.by_command or self._allows("read", target):
            return None
        if self.mode == "sandbox" and self.sandbox.is_scratch(target):
            return None
        rule = path_rule("read", target, self.workspace)
        return Concern(f"{name} is outside the workspace.", rule)

    def _allows_by_name(self, file: Path) -> bool:
        """A rule for a whole folder was not written with its keys in mind."""
        rules = [rule for rule in self.rules.allow if rule.covers_path("read", file)]
        return any(not rule.covers_path("read", file.with_name("other")) for rule in rules)

    def _may_hold_denied(self, folder: Path, depth: Depth) -> bool:
        rules = [rule for rule in self._guards if rule.restricts("read")]
        if not rules:
            return False
        if (folder, depth) not in self.searches:
            self.searches[folder, depth] = _may_hold(folder, depth, rules)
        return self.searches[folder, depth]

    def _about_writing(self, need: Writes) -> Concern | None:
        name = self.workspace.show(target := real(need.path))
        if self._confines and _OWN_DEVICES.fullmatch(str(need.path)):
            return None
        why = protected_why(need.path, self.workspace, self._is_open)
        if not why and self.mode == "sandbox" and self._runs_outside(target):
            why = f"{name} is protected: git or Tiller may run it outside the sandbox."
        if why:
            return Concern(why, protected=True, reach="outside")
        rules = [rule for rule in self._guards if need.whole and rule.restricts("edit")]
        if rules and _may_hold(target, "all", rules, "edit"):
            return Concern(f"{name} may hold files that a deny or ask rule covers.")
        if self.mode not in ("bypass", "sandbox") and runs_later(need.path, self.workspace):
            return Concern(f"Other tools run what {name} holds.")
        if str(target) == self.workspace.environ.get(SCRATCHPAD_VARIABLE):
            return None
        if need.by_command or self.mode in ("edit", "sandbox") or self._allows("edit", need.path):
            return None
        rule = path_rule("edit", need.path, self.workspace)
        return Concern(f"No rule allows changing {name}.", rule)

    def _is_open(self, path: Path) -> bool:
        """Whether it may be written, though it is outside the workspace."""
        if self._confines:
            return self.sandbox.may_write(path)
        return self.mode in ("bypass", "sandbox") and self.sandbox.is_scratch(path)

    def _runs_outside(self, target: Path) -> bool:
        """What a command does to a repository's own files is checked afterwards."""
        # Git takes any folder with a HEAD for a repository, and obeys the config beside it.
        in_store = ".git" in target.parts or os.path.isfile(target.parent / "HEAD")
        by_tool = not self.runs_commands and (in_store or target.name == "HEAD")
        return by_tool or self.sandbox.protects(target)

    def _about_running(self, need: Runs) -> Concern | None:
        for rule in self._guards:
            if any(map(rule.may_cover, spellings_of(need))) and not self._covering_need(
                [rule], need
            ):
                return Concern(f"{need.quoted} may turn out to match the rule {rule.text}.")
        if only_reads(need) or self._unrestricted():
            return None
        if any(rule.surely_covers((*need.assigns, *need.words)) for rule in self.rules.allow):
            return None
        return Concern(f"No rule allows {need.quoted}.", command_rule(need))
