"""Skills: the model sees a name and a description until it, or the user, loads one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from engine.errors import TillerError
from engine.extensions.commands import COMMAND_KEYS, UNSUPPORTED, argument_hint, fill
from engine.extensions.front_matter import Document
from engine.extensions.unrun import guards_in
from engine.protocol.base import Data
from engine.protocol.entries import Unchecked
from engine.protocol.items import AssistantItem, Item, ToolResult, ToolResultsItem, ToolUseBlock
from engine.tools.needs import Need, Uses
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

MAX_DESCRIPTION_CHARS = 1024
MAX_LISTING_CHARS = 16_000
SKILL_KEYS = ("name", "disable-model-invocation", "user-invocable", *COMMAND_KEYS)


class Skill(Data):
    name: str
    description: str
    path: Path  # of its SKILL.md
    text: str = ""  # as it was when the folder's trust was checked
    hint: str = ""
    model_invocable: bool = True
    user_invocable: bool = True
    unchecked: tuple[Unchecked, ...] = ()

    def body(self, arg: str = "") -> str:
        folder = str(self.path.parent)
        # A skill's shell examples have a `$1` of their own.
        text = fill(self.text.replace("${CLAUDE_SKILL_DIR}", folder), arg, keep_unfilled=True)
        return f"This skill's files are in {folder}\n\n{text}"


def parse_skill(document: Document, folder: Path) -> tuple[Skill, list[str]]:
    """The skill, and what in its file has no effect."""
    name = document.checked_name(document.text("name") or document.path.parent.name)
    skill = Skill(
        name,
        document.description()[:MAX_DESCRIPTION_CHARS],
        document.path,
        document.body,
        argument_hint(document),
        model_invocable=not document.flag("disable-model-invocation", False),
        user_invocable=document.flag("user-invocable", True),
        unchecked=guards_in(document, name),
    )
    return skill, document.unsupported(UNSUPPORTED)


class SkillArguments(Arguments):
    skill: str

    @property
    def name(self) -> str:
        return self.skill.strip().lstrip("/").lower()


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
        return [Uses(args.name, read_only=True, asks=False)]

    def preview(self, args: SkillArguments, context: Context) -> Preview:
        return Preview(f"Load the skill {args.skill}")

    async def run(self, args: SkillArguments, context: Context, options: RunOptions) -> Output:
        if not (skill := self._skills.get(args.name)):
            known = ", ".join(self._skills) or "none"
            raise ToolError(f"You cannot load a skill named {args.skill!r}. Skills: {known}.")
        return Output(skill.body())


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


def prepared_items(skill: Skill, arg: str) -> tuple[Item, ...]:
    """What `/name` adds to the history: the model's own call, already answered."""
    if not skill.user_invocable:
        raise TillerError(f"Only the model can load {skill.name}: it has `user-invocable: false`.")
    call = ToolUseBlock(f"skill_{os.urandom(8).hex()}", SkillTool.name, {"skill": skill.name})
    return AssistantItem((call,)), ToolResultsItem((ToolResult(call.id, skill.body(arg)),))
