"""What Claude Code calls Tiller's tools and hook events."""

from fnmatch import fnmatchcase

from engine.config.hooks import HookEvent
from engine.protocol.items import Mode

EVENT_NAMES: dict[HookEvent, str] = {
    "pre_tool": "PreToolUse",
    "post_tool": "PostToolUse",
    "user_prompt": "UserPromptSubmit",
    "notification": "Notification",
    "stop": "Stop",
    "session_start": "SessionStart",
    "session_end": "SessionEnd",
    "pre_compact": "PreCompact",
    "post_compact": "PostCompact",
    "post_tool_failure": "PostToolUseFailure",
    "permission_request": "PermissionRequest",
    "prompt_expansion": "UserPromptExpansion",
    "subagent_start": "SubagentStart",
    "subagent_stop": "SubagentStop",
}

MODE_NAMES: dict[Mode, str] = {
    "ask": "default",
    "edit": "acceptEdits",
    "sandbox": "acceptEdits",
    "plan": "plan",
    "dontask": "dontAsk",
    "bypass": "bypassPermissions",
}

# The first name is the one a hook is told. Whatever runs commands is `Bash`, so its guards hold.
_TOOL_NAMES = {
    "bash": ("Bash",),
    "shell_start": ("Bash",),
    "shell_send": ("Bash",),
    "shell_end": ("KillShell",),
    "read": ("Read", "LS"),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit"),
    "glob": ("Glob",),
    "grep": ("Grep",),
    "todo_write": ("TodoWrite",),
    "ask_user": ("AskUserQuestion",),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "code_lookup": ("LSP",),
    "list_resources": ("ListMcpResourcesTool",),
    "read_resource": ("ReadMcpResourceTool",),
    "load_skill": ("Skill",),
    "subagent": ("Agent", "Task"),
    "subagent_start": ("Agent", "Task"),
}
ALL_TOOLS = tuple(_TOOL_NAMES)


def claude_names(tool: str) -> tuple[str, ...]:
    return _TOOL_NAMES.get(tool, (tool,))


def tiller_tools(name: str) -> tuple[str, ...]:
    """The tools meant by a name of either program. Empty if Tiller has none."""
    if (folded := name.lower()).startswith("mcp__"):
        return (name,)
    return tuple(
        tool
        for tool, names in _TOOL_NAMES.items()
        if any(fnmatchcase(known.lower(), folded) for known in (tool, *names))
    )
