"""Skills and commands: the model sees a name and a description until one is loaded."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from engine.config.hooks import FoundHook
from engine.extensions.templates import Piece, fill
from engine.protocol.base import Data
from engine.protocol.entries import Unchecked
from engine.protocol.items import AssistantItem, Item, ToolResult, ToolResultsItem, ToolUseBlock
from engine.tools.needs import Need, Uses
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

MAX_DESCRIPTION_CHARS = 1024
MAX_LISTING_CHARS = 16_000


class Skill(Data):
    name: str
    description: str
    path: Path
    text: str = ""  # as it was when the folder's trust was checked
    hint: str = ""
    model_invocable: bool = True
    user_invocable: bool = True
    unchecked: tuple[Unchecked, ...] = ()
    hooks: tuple[FoundHook, ...] = ()
    names: tuple[str, ...] = ()  # of its arguments
    lends: tuple[str, ...] = ()  # allow rules, for the turn in which it is used
    agent: str | None = None  # the subagent that carries it out
    alias: str = ""
    is_command: bool = False  # typed, its text is the user's own message
    folder: Path | None = None  # its files, which the model may read once it is loaded

    @property
    def owner(self) -> str:
        return f"skill:{self.name}"

    def pieces(self, arg: str = "") -> list[Piece]:
        """Words that no placeholder takes come at the end."""
        pieces, taken = fill(self.text, arg, self.names)
        lead = "" if self.is_command else f"This skill's files are in {self.path.parent}\n\n"
        rest = f"\n\n{arg.strip()}" if arg.strip() and not taken else ""
        return [Piece(lead), *pieces, Piece(rest)]

    def body(self, arg: str = "") -> str:
        """With its shell lines as they are written."""
        return "".join(piece.text for piece in self.pieces(arg)).strip()


def other_names(skills: Mapping[str, Skill]) -> dict[str, Skill]:
    """A folder's name, and a name without its plugin's if that leaves no doubt."""
    short = [(each.name.partition(":")[2], each) for each in skills.values() if each.folder]
    counts = Counter(name for name, _ in short)
    found = {name: each for name, each in short if counts[name] == 1}
    found |= {each.alias: each for each in skills.values()}
    return {name: each for name, each in found.items() if name and name not in skills}


def skill_named(skills: Mapping[str, Skill], name: str) -> Skill | None:
    name = name.strip().lstrip("/").lower()
    return skills.get(name) or other_names(skills).get(name)


class SkillArguments(Arguments):
    skill: str
    args: str = ""


class SkillTool(Tool[SkillArguments]):
    name = "load_skill"
    arguments = SkillArguments
    aliases: ClassVar = {"name": "skill", "command": "skill"}
    concurrent = True

    def __init__(self, skills: Mapping[str, Skill]) -> None:
        self._skills = {
            name: skills[name] for name in sorted(skills) if skills[name].model_invocable
        }
        self.description = (
            "Load a skill's instructions. Call this first when a task fits one of these:\n"
            + _listing(list(self._skills.values()))
        )

    def needs(self, args: SkillArguments, context: Context) -> Sequence[Need]:
        """A rule holds by whichever name the skill is called."""
        skill = skill_named(self._skills, args.skill)
        names = (skill.name, skill.alias or skill.name) if skill else (args.skill.lower(),)
        return [Uses(name, read_only=True, asks=False) for name in dict.fromkeys(names)]

    def preview(self, args: SkillArguments, context: Context) -> Preview:
        return Preview(f"Load the skill {args.skill}")

    async def run(self, args: SkillArguments, context: Context, options: RunOptions) -> Output:
        if not (skill := skill_named(self._skills, args.skill)):
            known = ", ".join(self._skills) or "none"
            raise ToolError(f"You cannot load a skill named {args.skill!r}. Skills: {known}.")
        return Output(skill.body(args.args))


def _listing(skills: Sequence[Skill]) -> str:
    """Descriptions are shortened before any name is left out."""
    lines = [f"- {skill.name}: {skill.description}" for skill in skills]
    if sum(len(line) + 1 for line in lines) > MAX_LISTING_CHARS:
        share = MAX_LISTING_CHARS // len(lines) - 1
        lines = [line[: max(share, len(s.name) + 2)] for line, s in zip(lines, skills, strict=True)]
    listing = "\n".join(lines) or "(none)"
    return (
        listing[: MAX_LISTING_CHARS + 1].rpartition("\n")[0]
        if len(listing) > MAX_LISTING_CHARS
        else listing
    )


def as_loaded(skill: Skill, text: str) -> tuple[Item, ...]:
    """What `/name` adds to the history: the model's own call, already answered."""
    call = ToolUseBlock(new_call_id(), SkillTool.name, {"skill": skill.name})
    return AssistantItem((call,)), ToolResultsItem((ToolResult(call.id, text),))


def new_call_id() -> str:
    return f"skill_{os.urandom(8).hex()}"
