"""The slash commands. Completion, help, the palette and the manual all read this table."""

from engine.protocol import commands as c
from engine.protocol.items import MODES
from engine.protocol.settings import REASONING_LEVELS
from engine.protocol.views import Report
from themes.loader import theme_choices
from tui.commands import (
    agents,
    hosting,
    inspecting,
    interface,
    jobs,
    loop,
    models,
    reference,
    reviewing,
    rewinding,
    sessions,
    turns,
)
from tui.commands.command import Run, SlashCommand
from tui.commands.frontend import Frontend


def _sends(command: c.Command) -> Run:
    return lambda ui, _: ui.session.send(command)


def help_for(ui: Frontend) -> Report:
    from tui.commands.extras import all_commands  # which builds on this table

    commands = {each.name: each for each in all_commands(ui.session.catalog).values()}
    return reference.command_help([*commands.values()], ui.keymap)


def _keys(ui: Frontend, _: str) -> None:
    ui.show_report(reference.key_help(ui.keymap, ui.session.catalog.keybinds))


async def _palette(ui: Frontend, _: str) -> None:
    from tui.commands.dispatch import palette  # which builds on this table

    await palette(ui)


_C = SlashCommand
COMMANDS = (
    _C("help", "List the commands", lambda ui, _: ui.show_report(help_for(ui))),
    _C("new", "Start an empty session", sessions.new, aliases=("clear",)),
    _C("resume [NAME]", "Open another session", sessions.resume, "refused"),
    _C("sessions [NAME]", "See the live sessions, switch to one, or start a task", hosting.board),
    _C("inbox", "Answer or review another session", hosting.inbox),
    _C(
        "worktree [ARGS]",
        "List worktrees, or start, merge or remove one",
        hosting.worktree,
        values=lambda: ["start", "merge", "remove"],
    ),
    _C("model [PROVIDER/ID]", "Choose the model", models.model, aliases=("models",)),
    _C("mode [MODE]", "Choose what runs without asking", turns.mode, values=lambda: MODES),
    _C("plan [TASK]", "Plan first, changing nothing", turns.plan, takes_prompt=True),
    _C(
        "thinking [LEVEL]",
        "Set how hard the model thinks",
        models.thinking,
        aliases=("effort",),
        values=lambda: REASONING_LEVELS,
    ),
    _C(
        "rewind [undo]",
        "Go back to an earlier message, files too",
        rewinding.rewind,
        "refused",
        aliases=("undo",),
    ),
    _C("tree", "Continue from any branch of this session", rewinding.tree, "refused"),
    _C("fork", "Continue in a copy of this session", _sends(c.Fork()), "waits", ("branch",)),
    _C("retry", "Answer the last prompt again", _sends(c.Retry()), "refused"),
    _C("continue", "Go on with an interrupted turn", _sends(c.Continue()), "refused"),
    _C("compact [FOCUS]", "Summarise the history to free context", turns.compact, "waits"),
    _C("context", "Show what fills the context window", inspecting.context),
    _C("btw QUESTION", "Ask aside, outside the history", inspecting.aside, takes_prompt=True),
    _C(
        "diff [WHAT]",
        "Review changes: comment on them, or revert",
        reviewing.diff,
        values=lambda: reviewing.WORDS,
    ),
    _C(
        "review [WHAT]",
        "Have the model review the changes",
        turns.review,
        "waits",
        takes_prompt=True,
    ),
    _C("init [WISHES]", "Have the model write AGENTS.md", turns.init, "waits", takes_prompt=True),
    _C("memory", "Edit the standing instructions, or the model's notes", inspecting.memory),
    _C("todos", "Show or hide the todo list", lambda ui, _: ui.toggle_todos()),
    _C("loop [GOAL]", "Work on a goal in iterations, or look into the loop", loop.loop),
    _C(
        "every [INTERVAL PROMPT]",
        "Repeat a prompt, or list or stop repeats",
        values=lambda: ["stop"],
    ),
    _C("agents", "Open a subagent's transcript", agents.agents),
    _C(
        "jobs [ARGS]",
        "Watch background commands, or stop or keep one",
        jobs.jobs,
        values=lambda: ["show", "stop", "keep"],
    ),
    _C("mcp [ARGS]", "Show the MCP servers, or reconnect one"),
    _C("copy", "Copy the last reply or its code", interface.copy),
    _C("rename NAME", "Name this session", lambda ui, name: ui.session.send(c.Rename(name))),
    _C(
        "export [FORMAT] [PATH]",
        "Save this session as md, html or jsonl",
        values=lambda: ["md", "html", "jsonl"],
    ),
    _C("status", "Show the session, model and folder"),
    _C("cost", "Show tokens used and their cost", aliases=("usage",)),
    _C("config", "Show the settings and their files", aliases=("settings",)),
    _C("permissions [forget RULE]", "List the permission rules, or drop one"),
    _C("login [PROVIDER]", "Store an API key", models.login),
    _C("theme [NAME]", "Choose the colours", interface.theme, values=theme_choices),
    _C("mouse", "Give the mouse to the terminal, or take it", lambda ui, _: ui.toggle_mouse()),
    _C("keys", "List the keys", _keys),
    _C("palette", "Search the commands", _palette),
    _C("trace [on|off]", "Record timings for a bug report"),
    _C("detach", "Leave, and let the session go on", lambda ui, _: ui.session.link.detach()),
    _C("takeover", "Take the input from another terminal", hosting.take_over),
    _C("keep-warm [on|off]", "Keep this session from parking", hosting.keep_warm),
    _C("quit", "Leave Tiller", lambda ui, _: ui.quit(), aliases=("exit",)),
)

BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}
