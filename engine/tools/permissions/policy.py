"""Judges what a call needs: deny rules first, then protected paths, then allow rules and mode."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import assert_never

from msgspec import Struct, field

from engine.masking.files import is_private_key
from engine.protocol.items import Mode
from engine.repository import committed_files
from engine.tools.needs import Confirm, Depth, Need, Reads, Runs, Unclear, Uses, Writes, only_reads
from engine.tools.output import spill_dir
from engine.tools.permissions.protected import protected_why, runs_later
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.permissions.rules import Rule
from engine.tools.permissions.suggestions import command_rule, path_rule
from engine.tools.verdicts import Reject
from engine.tools.walk import project_files
from engine.tools.workspace import SCRATCHPAD_VARIABLE as SCRATCHPAD_VARIABLE
from engine.tools.workspace import Workspace, real

_SEARCHED_FILES = 50_000


class Concern(Struct, frozen=True):
    """A reason to ask. `rule` would settle it for good."""

    why: str
    rule: str | None = None
    protected: bool = False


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


def _spellings(run: Runs) -> list[tuple[str | None, ...]]:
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
    runs_commands: bool = False
    is_scratch: Callable[[Path], bool] = lambda _: False  # in a temporary folder of the sandbox
    # A line can name one folder in many ways, and each would walk it again.
    searches: dict[tuple[Path, Depth], bool] = field(default_factory=dict)

    def judge(self, needs: Sequence[Need], must_ask: str | None = None) -> Reject | list[Concern]:
        """No concerns means that the call may run. Blocking."""
        if rule := self._covering(self.rules.deny, needs):
            return Reject(f"Denied by the rule {rule.text}. Do not try to get around it.")
        if self.mode == "plan" and not all(map(_harmless, needs)):
            return Reject("Denied: plan mode only allows reading. Finish by presenting a plan.")
        concerns = [Concern(must_ask or "A hook asks.")] if must_ask is not None else []
        if rule := self._covering(self.rules.ask, needs):
            concerns.append(Concern(f"The rule {rule.text} always asks."))
        concerns += dict.fromkeys(filter(None, map(self._concern, needs)))
        if concerns and self.mode == "dontask":
            return Reject(f"Denied: dontask mode asks for no approval. {concerns[0].why}")
        return concerns

    @property
    def _guards(self) -> list[Rule]:
        return self.rules.deny + self.rules.ask

    def _is_whole_tool(self, rule: Rule) -> bool:
        as_bash = self.runs_commands and rule.names("bash")
        return rule.pattern is None and (as_bash or rule.names(self.tool))

    def _covering(self, rules: Sequence[Rule], needs: Sequence[Need]) -> Rule | None:
        by_need = (self._covering_need(rules, need) for need in needs)
        return next(filter(self._is_whole_tool, rules), None) or next(filter(None, by_need), None)

    def _covering_need(self, rules: Sequence[Rule], need: Need) -> Rule | None:
        match need:
            case Reads(path):
                return _path_rule(rules, "read", path)
            case Writes(path):
                return _path_rule(rules, "edit", path)
            case Runs():
                spellings = [*_spellings(need), (*need.assigns, *need.words)]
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
            case Unclear(why, files_only):
                at_stake = (
                    r.restricts("read") or r.restricts("edit") or (r.words and not files_only)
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
        return self.mode == "bypass" or any(map(self._is_whole_tool, self.rules.allow))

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
        unattended = self.mode == "bypass" and self.runs_commands
        if why := protected_why(
            need.path, self.workspace, lambda p: unattended and self.is_scratch(p)
        ):
            return Concern(why, protected=True)
        rules = [rule for rule in self._guards if need.whole and rule.restricts("edit")]
        if rules and _may_hold(target, "all", rules, "edit"):
            return Concern(f"{name} may hold files that a deny or ask rule covers.")
        if self.mode != "bypass" and runs_later(need.path, self.workspace):
            return Concern(f"Other tools run what {name} holds.")
        if str(target) == self.workspace.environ.get(SCRATCHPAD_VARIABLE):
            return None
        if need.by_command or self.mode == "edit" or self._allows("edit", need.path):
            return None
        rule = path_rule("edit", need.path, self.workspace)
        return Concern(f"No rule allows changing {name}.", rule)

    def _about_running(self, need: Runs) -> Concern | None:
        for rule in self._guards:
            if any(map(rule.may_cover, _spellings(need))) and not self._covering_need([rule], need):
                return Concern(f"`{need.text}` may turn out to match the rule {rule.text}.")
        if only_reads(need) or self._unrestricted():
            return None
        if any(rule.surely_covers((*need.assigns, *need.words)) for rule in self.rules.allow):
            return None
        return Concern(f"No rule allows `{need.text}`.", command_rule(need))
