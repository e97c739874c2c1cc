"""The files of skills and commands, which take the same front matter."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from engine.config.files import BadFile
from engine.errors import UsageError
from engine.extensions import templates
from engine.extensions.claude.rules import translate_rule
from engine.extensions.front_guards import guards_in, hooks_in
from engine.extensions.front_matter import Document
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings
from engine.extensions.skills import MAX_DESCRIPTION_CHARS, Skill
from engine.tools.permissions.rules import NETWORK, parse_rule

_UNUSED = ("model", "effort", "paths")
SKILL_KEYS = (
    *("name", "description", "when_to_use", "argument-hint", "arguments", "context", "agent"),
    *("disable-model-invocation", "user-invocable", "allowed-tools", "disallowed-tools", "hooks"),
    *_UNUSED,
)


def parse_skill(document: Document, folder: Path, origin: Origin, notes: FileSettings) -> Skill:
    """It answers to its `name` and to its folder's. What has no effect goes into `notes`."""
    place, title = document.path.parent, document.text("name")
    names = []
    for name in (place.name, title) if " " in title else (title, place.name):
        with suppress(BadFile):
            names.append(origin.named(document.checked_name(name)))
    if not names or (title and " " not in title):
        document.checked_name(title or place.name)
    skill = _parse(document, names[0], origin, notes)
    return replace(skill, alias=names[-1], folder=origin.plugin_root or place)


def parse_command(document: Document, folder: Path, origin: Origin, notes: FileSettings) -> Skill:
    parts = document.path.relative_to(folder).with_suffix("").parts
    command = _parse(document, origin.named(document.checked_name(":".join(parts))), origin, notes)
    if (
        origin.claude
        and "$1" in command.text
        and templates.counts_from_one(command.text, command.names)
    ):
        notes.unused.append("Claude Code's counting from `$0` (`$1` is the first word)")
    # There, the model may run commands too, but not a plugin's that has no description.
    described = not origin.plugin or bool(document.given(("description", "when_to_use")))
    offered = command.model_invocable and origin.claude and described
    return replace(command, is_command=True, model_invocable=offered, folder=origin.plugin_root)


def _parse(document: Document, name: str, origin: Origin, notes: FileSettings) -> Skill:
    notes.unused += document.given(_UNUSED)
    hooks = hooks_in(document, origin, f"skill:{name}", notes)
    description = f"{document.description()} {document.text('when_to_use')}".strip()
    forks = document.text("context").lower() == "fork"
    folder = str(document.path.parent)
    return Skill(
        name,
        description[:MAX_DESCRIPTION_CHARS],
        document.path,
        origin.fill(document.body.replace("${CLAUDE_SKILL_DIR}", folder)),
        _hint(document),
        model_invocable=not document.flag("disable-model-invocation", False),
        user_invocable=document.flag("user-invocable", True),
        unchecked=guards_in(document, name, hooks),
        hooks=hooks,
        names=tuple(
            n for n in document.names("arguments") or () if n.replace("-", "_").isidentifier()
        ),
        lends=_lent(document, origin, notes),
        agent=(document.text("agent") or "general-purpose") if forks else None,
    )


def _hint(document: Document) -> str:
    if isinstance(hint := document.fields.get("argument-hint"), list):
        return f"[{', '.join(map(str, hint))}]"  # YAML reads `[file]` as a list
    return document.text("argument-hint")


def _lent(document: Document, origin: Origin, notes: FileSettings) -> tuple[str, ...]:
    lent, folder = [], str(document.path.parent)
    for listed in document.names("allowed-tools") or ():
        text = origin.fill(listed.replace("${CLAUDE_SKILL_DIR}", folder))
        rules = translate_rule(text, "allow", origin.project, origin.workspace.cwd)
        try:
            for rule in rules:
                parse_rule(rule, origin.workspace, deny=False)
        except UsageError:
            rules = []
        notes.unused += [f"allowing {listed[:60]}"] * (not rules)
        # There, a program that is allowed has the network too.
        programs = filter(None, (re.fullmatch(r"bash(\(.*\))", rule, re.S) for rule in rules))
        lent += [*rules, *(NETWORK + found[1] for found in programs)]
    return tuple(dict.fromkeys(lent))
