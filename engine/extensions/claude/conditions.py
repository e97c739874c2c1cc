"""A hook's `if`: a permission rule that picks the calls which the hook hears of."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from engine.errors import UsageError
from engine.extensions.claude.names import tiller_tools
from engine.extensions.claude.rules import IN_BACKGROUND, translate_rule
from engine.protocol.items import ToolUseBlock
from engine.tools.needs import Runs, Unclear
from engine.tools.permissions.policy import spellings_of
from engine.tools.permissions.rules import Rule, parse_rule
from engine.tools.workspace import Workspace, real


def holds(condition: str, call: ToolUseBlock, project: Path | None, workspace: Workspace) -> bool:
    """Blocking. In doubt it does, so that no guard is passed by."""
    if IN_BACKGROUND.fullmatch(condition):
        return call.name == "shell_start" or bool(
            call.name == "bash" and call.input.get("background")
        )
    name, _, pattern = condition.strip().partition("(")
    if name.lower().startswith("mcp__"):
        return Rule(name, name.lower()).names(call.name)
    if not name.replace("*", "").isidentifier():
        return True
    if call.name not in tiller_tools(name):
        return False
    try:
        texts = translate_rule(condition, "deny", project, workspace.cwd) if pattern else []
        rules = [parse_rule(text, workspace, deny=True) for text in texts]
        return not rules or any(_covers(rule, call, workspace) for rule in rules)
    except (UsageError, ValueError):
        return True


def _covers(rule: Rule, call: ToolUseBlock, workspace: Workspace) -> bool:
    given = {name: str(value) for name, value in call.input.items()}
    if rule.words:
        return _runs(rule, given.get("command") or given.get("input", ""), workspace)
    if rule.paths:
        path = workspace.locate(given.get("path", "."))
        return any(map(rule.paths.fullmatch, (os.path.normpath(path), str(real(path)))))
    subject = urlsplit(given.get("url", "")).hostname or given.get("skill") or given.get("agent")
    return not subject or rule.covers_subject(rule.tool, subject.lstrip("/").lower())


def _runs(rule: Rule, line: str, workspace: Workspace) -> bool:
    from engine.tools.shell.analysis import analyse

    for need in analyse(line, workspace):
        if isinstance(need, Unclear) and not need.files_only:
            return True
        spellings = spellings_of(need) if isinstance(need, Runs) else []
        if any(rule.surely_covers(words) or rule.may_cover(words) for words in spellings):
            return True
    return False
