"""Small folders that were set up for Claude Code, and what a scripted model does in each.

Text between « and » is a mark. The comparison notes which marks reach the model.
"""

import json
from dataclasses import dataclass, field

from kit import mcp_server


@dataclass(frozen=True)
class Case:
    files: dict  # by path in the project, or from `~/`; a dict is written as JSON
    calls: list = field(default_factory=list)  # one a reply, by Claude Code's names
    prompt: str = "Go."
    child_calls: list = field(default_factory=list)  # those of a subagent
    allow: tuple = ("Bash", "Edit", "Write", "Skill")
    prepare: tuple = ()  # command lines for `claude`
    prepared: dict = field(default_factory=dict)  # the files that those leave, for tests without it


def bash(command):
    return "Bash", {"command": command}


def read(path):
    return "Read", {"file_path": path}


def write(path):
    return "Write", {"file_path": path, "content": "text"}


def skill(name, **more):
    return "Skill", {"skill": name, **more}


def agent(name):
    fields = {"description": "A task", "prompt": "CHILD TASK", "run_in_background": False}
    return "Agent", {"subagent_type": name, **fields}


def hook(command, matcher="", **fields):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}]


def printing(**reply):
    return f"echo '{json.dumps(reply)}'"  # escaped, so that a quoted command shows no mark


def context(event, text):
    return printing(hookSpecificOutput={"hookEventName": event, "additionalContext": text})


def noting(*fields):
    """A hook that makes a file for each of these fields of its input, named for the value."""
    return " ".join(["python3 $HOME/note.py", *fields])


def document(body, **front):
    lines = (f"{key.replace('_', '-')}: {json.dumps(value)}\n" for key, value in front.items())
    return f"---\n{''.join(lines)}---\n{body}\n"


def named(name, body, **front):
    return document(body, name=name, description="For the comparison", **front)


NOTE = """import json, re, sys
given = json.load(sys.stdin)
for field in sys.argv[1:]:
    value = given
    for key in field.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    open(re.sub(r"[^\\w.=-]", "_", f"{given['hook_event_name']}.{field}={value}")[:90], "w")
"""
SETTINGS, LOCAL, USER = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    "~/.claude/settings.json",
)
NO_RM = "if grep -q 'rm -'; then echo Not that >&2; exit 2; fi"
SERVER = mcp_server.settings(tools=["env"])
ALLOW = printing(hookSpecificOutput={"hookEventName": "PreToolUse", "permissionDecision": "allow"})
REWRITE = printing(
    hookSpecificOutput={"hookEventName": "PreToolUse", "updatedInput": {"command": "touch other"}}
)
ONCE_MORE = f"grep -q 'hook_active.:true' || {printing(decision='block', reason='«go on»')}"


def _deciding(behavior):
    decision = {"behavior": behavior, "message": "«refused»"}
    return printing(hookSpecificOutput={"hookEventName": "PermissionRequest", "decision": decision})


def _marketplace(plugin):
    listing = {
        "name": "shop",
        "owner": {"name": "Tests"},
        "plugins": [{"name": "kit", "source": "./kit"}],
    }
    files = {f"~/shop/kit/{name}": content for name, content in plugin.items()}
    return {"~/shop/.claude-plugin/marketplace.json": listing, **files}


PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "kit", "version": "1.0.0"},
    "hooks/hooks.json": {"hooks": {"PreToolUse": hook('sh "${CLAUDE_PLUGIN_ROOT}/no.sh"', "Bash")}},
    "no.sh": NO_RM,
    "bin/kit-tool": "#!/bin/sh\ntouch from-bin",
    "commands/ship.md": "«plugin command $ARGUMENTS»",
    "skills/lint/SKILL.md": named("lint", "«plugin skill»"),
    "agents/critic.md": named("critic", "«plugin agent»"),
    ".mcp.json": {"mcpServers": {"notes": SERVER | {"env": {"WORD": "«plugin server»"}}}},
}
INSTALL = (("plugin", "marketplace", "add", "~/shop"), ("plugin", "install", "kit@shop"))
CACHED = "~/.claude/plugins/cache/shop/kit/1.0.0"
INSTALLED = {
    USER: {"enabledPlugins": {"kit@shop": True}},
    "~/.claude/plugins/installed_plugins.json": {
        "version": 2,
        "plugins": {"kit@shop": [{"scope": "user", "installPath": CACHED}]},
    },
    "~/.claude/plugins/known_marketplaces.json": {
        "shop": {"source": {"source": "directory", "path": "~/shop"}, "installLocation": "~/shop"}
    },
    **{f"{CACHED}/{name}": content for name, content in PLUGIN.items()},
}

CASES = {
    "instructions": Case(
        {
            "CLAUDE.md": "@AGENTS.md\n«claude» <!-- «inline comment» -->\n\n<!-- «comment» -->\n",
            "AGENTS.md": "«agents»",
            ".claude/CLAUDE.md": "«dot claude»",
            "CLAUDE.local.md": "«local»",
            "../CLAUDE.md": "«above the repository»",
            "~/.claude/CLAUDE.md": "«user»",
            "~/.claude/rules/mine.md": "«user rule»",
            ".claude/rules/style.md": "«rule»",
            ".claude/rules/deep/er.md": "«nested rule»",
            ".claude/rules/python.md": document("«python rule»", paths=["src/**/*.{py,pyi}"]),
            ".claude/rules/go.md": document("«go rule»", paths=["**/*.go"]),
            ".claude/rules/left.md": "«excluded»",
            SETTINGS: {"claudeMdExcludes": ["**/left.md"]},
            "src/CLAUDE.md": "«subfolder»",
            "src/.claude/rules/near.md": "«subfolder rule»",
            "src/a.py": "",
            "other/CLAUDE.md": "«untouched subfolder»",
        },
        [read("src/a.py")],
    ),
    "output style": Case(
        {
            SETTINGS: {"outputStyle": "Terse", "language": "«French»"},
            ".claude/output-styles/short.md": named("Terse", "«style»"),
            ".claude/output-styles/long.md": named("Long", "«other style»"),
        }
    ),
    "arguments": Case(
        {
            ".claude/commands/tidy.md": document(
                "«$0|$1|$ARGUMENTS[1]|$ARGUMENTS[7]|$5|$ARGUMENTS|$place|$extra|$placement|\\$1»",
                arguments=["place", "how", "extra"],
            )
        },
        prompt='/tidy docs "with care"',
    ),
    "unused arguments": Case(
        {".claude/commands/sizes.md": "«awk '{print $5}'»"}, prompt="/sizes «typed words»"
    ),
    "a built-in's name": Case({".claude/commands/review.md": "«ours»"}, prompt="/review"),
    "files and shell in a command": Case(
        {
            ".claude/commands/check.md": document(
                "Follow @style.txt\n«said !`sh say.sh $0` »\n```!\ntouch fenced\n```",
                allowed_tools="Bash(sh say.sh *), Bash(touch *)",
            ),
            "style.txt": "«attached»",
            "say.sh": "echo hello $1",
        },
        [bash("touch granted"), bash("mkdir other; cp style.txt other/refused")],
        "/check you",
        allow=(),
    ),
    "shell that nothing allows": Case(
        {".claude/commands/check.md": "«body» !`sh say.sh`", "say.sh": "touch ran"},
        prompt="/check",
        allow=(),
    ),
    "skills": Case(
        {
            ".claude/skills/lint/SKILL.md": named("Checking Code", "«lint $ARGUMENTS»"),
            "~/.claude/skills/mine/SKILL.md": document(
                "«mine $0 !`echo ran` »", description="«listed»", when_to_use="«when»"
            ),
            "~/.claude/skills/mine/more.md": "«beside the skill»",
            ".claude/skills/mute/SKILL.md": document(
                "Text", description="«unlisted»", disable_model_invocation=True
            ),
            ".claude/skills/off/SKILL.md": document("Text", description="«switched off»"),
            SETTINGS: {"skillOverrides": {"off": "off"}},
            ".claude/commands/note.md": document("«command as a skill»", description="«command»"),
        },
        [skill("mine", args="one"), read("~/.claude/skills/mine/more.md"), skill("note")],
        "/lint docs",
    ),
    "a skill's guards": Case(
        {
            ".claude/skills/safe/SKILL.md": named(
                "safe", "Text", hooks={"PreToolUse": hook(NO_RM, "Bash")}, disallowed_tools="Write"
            ),
            "old": "",
        },
        [skill("safe"), bash("rm -f old"), bash("touch fine"), write("barred")],
    ),
    "a skill in a subagent": Case(
        {".claude/skills/away/SKILL.md": named("away", "CHILD TASK «$0»", context="fork")},
        [skill("away", args="far")],
        child_calls=[bash("touch by-fork")],
    ),
    "a typed skill in a subagent": Case(
        {".claude/skills/away/SKILL.md": named("away", "CHILD TASK «$0»", context="fork")},
        prompt="/away far",
        child_calls=[bash("touch by-fork")],
    ),
    "a command that counts from $1": Case(
        {".claude/commands/fix.md": "«issue $1»"}, prompt="/fix 7 soon"
    ),
    "one name in two places": Case(
        {f"{top}.claude/skills/same/SKILL.md": f"Text\n«{top or './'}»" for top in ("~/", "")},
        prompt="/same",
    ),
    "AGENTS.md beside CLAUDE.md": Case({"CLAUDE.md": "«claude»", "AGENTS.md": "«agents»"}),
    "agents": Case(
        {SETTINGS: {"permissions": {"deny": ["Agent(shipper)"]}}}
        | {".claude/agents/shipper.md": named("shipper", "«shipper»")},
        [agent("shipper"), agent("Explore")],
        child_calls=[write("by-explore")],
    ),
    "general-purpose": Case({}, [agent("general-purpose")], child_calls=[write("by-agent")]),
    "an agent's front matter": Case(
        {
            ".claude/agents/careful.md": named(
                "careful",
                "«careful»",
                skills=["lint"],
                hooks={"PreToolUse": hook(NO_RM, "Bash"), "Stop": hook(noting("agent_type"))},
            ),
            ".claude/skills/lint/SKILL.md": named("lint", "«preloaded»"),
            SETTINGS: {
                "hooks": {
                    "SubagentStart": hook(context("SubagentStart", "«for the agent»"), "careful"),
                    "SubagentStop": hook(noting("last_assistant_message")),
                    "PostToolUse": hook(noting("agent_type"), "Bash"),
                }
            },
            "old": "",
            "older": "",
        },
        [agent("careful"), bash("rm -f older")],
        child_calls=[bash("rm -f old"), bash("touch fine")],
    ),
    "an agent's turns": Case(
        {".claude/agents/brief.md": named("brief", "Text", maxTurns=2)},
        [agent("brief")],
        child_calls=[bash("touch one"), bash("touch two"), bash("touch three")],
    ),
    "off is off": Case(
        {
            ".mcp.json": {"mcpServers": {"on": SERVER, "off": SERVER, "banned": SERVER}},
            SETTINGS: {"hooks": {"PreToolUse": hook("touch project-hook")}},
            USER: {
                "hooks": {"PreToolUse": hook("touch user-hook")},
                "deniedMcpServers": [{"serverName": "banned"}],
            },
            LOCAL: {"disableAllHooks": True, "disabledMcpjsonServers": ["off"]},
        },
        [bash("true")],
    ),
    "a hook's condition": Case(
        {
            SETTINGS: {
                "hooks": {
                    "PreToolUse": hook("exit 2", "Bash", **{"if": "Bash(git push *)"})
                    + hook("exit 2", "Write", **{"if": "Write(*.lock)"})
                }
            }
        },
        [
            bash("touch fine"),
            bash("touch pushed; git push origin"),
            write("a.lock"),
            write("a.txt"),
        ],
    ),
    "a hook ends the turn before a call": Case(
        {SETTINGS: {"hooks": {"PreToolUse": hook(printing(**{"continue": False}))}}},
        [bash("touch first"), bash("touch second")],
    ),
    "a hook ends the turn after a call": Case(
        {SETTINGS: {"hooks": {"PostToolUse": hook(printing(**{"continue": False}))}}},
        [bash("touch first"), bash("touch second")],
    ),
    "variables": Case(
        {
            "make.sh": "touch $ONE-$TWO-$NUMBER-$LATE",
            USER: {"env": {"ONE": "user", "TWO": "user"}},
            SETTINGS: {
                "env": {"TWO": "project", "NUMBER": 3},
                "hooks": {
                    "SessionStart": hook("echo 'export LATE=\"$TWO-late\"' >> $CLAUDE_ENV_FILE"),
                    "PreToolUse": hook("touch hook-$TWO"),
                },
            },
        },
        [bash("sh make.sh")],
    ),
    "what hooks hear and say": Case(
        {
            SETTINGS: {
                "hooks": {
                    "SessionStart": hook(context("SessionStart", "«at the start»"), "startup"),
                    "UserPromptSubmit": hook(context("UserPromptSubmit", "«with the prompt»")),
                    "PreToolUse": hook(context("PreToolUse", "«before»"))
                    + hook(noting("permission_mode", "tool_name")),
                    "PostToolUse": hook(context("PostToolUse", "«after»")),
                    "PostToolUseFailure": hook(context("PostToolUseFailure", "«failed»")),
                    "Stop": hook(noting("last_assistant_message", "stop_hook_active")),
                    "SessionEnd": hook(noting("reason")),
                }
            }
        },
        [bash("true"), bash("sh missing.sh")],
    ),
    "a hook rewrites a call": Case(
        {SETTINGS: {"hooks": {"PreToolUse": hook(REWRITE, "Bash")}}}, [bash("touch asked")]
    ),
    "a hook extends the turn": Case({SETTINGS: {"hooks": {"Stop": hook(ONCE_MORE)}}}),
    "a hook blocks a prompt": Case(
        {SETTINGS: {"hooks": {"UserPromptSubmit": hook("exit 2")}}}, prompt="«blocked»"
    ),
    "a hook in the background": Case(
        {SETTINGS: {"hooks": {"PreToolUse": hook("exit 2", **{"async": True})}}},
        [bash("touch made")],
    ),
    "a hook refuses a permission": Case(
        {SETTINGS: {"hooks": {"PermissionRequest": hook(_deciding("deny"))}}},
        [bash("touch made")],
        allow=(),
    ),
    "a hook grants a permission": Case(
        {SETTINGS: {"hooks": {"PreToolUse": hook(ALLOW)}}}, [bash("touch made")], allow=()
    ),
    "a guard that crashes": Case(
        {SETTINGS: {"hooks": {"PreToolUse": hook("exit 1")}}}, [bash("touch made")]
    ),
    "a hook blocks a command": Case(
        {
            SETTINGS: {"hooks": {"UserPromptExpansion": hook("exit 2", "ship")}},
            ".claude/commands/ship.md": "«shipped»",
        },
        prompt="/ship",
    ),
    "rules": Case(
        {
            SETTINGS: {"permissions": {"deny": ["Read(./private)"], "allow": ["Bash(touch a:*)"]}},
            LOCAL: {"permissions": {"additionalDirectories": ["../beside"]}},
            "private": "«private»",
            "../beside/file": "«beside»",
            "../apart/file": "«apart»",
        },
        [
            read("private"),
            read("../beside/file"),
            read("../apart/file"),
            bash("touch a"),
            write("b"),
        ],
        allow=(),
    ),
    "claude mcp add": Case(
        {},
        prepare=(
            ("mcp", "add-json", "here", json.dumps(SERVER)),
            ("mcp", "add-json", "--scope", "user", "everywhere", json.dumps(SERVER)),
        ),
        prepared={
            "~/.claude.json": {
                "mcpServers": {"everywhere": SERVER},
                "projects": {
                    "~/../above/project": {"mcpServers": {"here": SERVER}},
                    "/elsewhere": {"mcpServers": {"there": SERVER}},
                },
            }
        },
    ),
    "claude plugin install": Case(
        _marketplace(PLUGIN) | {"old": ""},
        [
            bash("rm -f old"),
            bash("kit-tool"),
            skill("kit:lint"),
            agent("kit:critic"),
            ("mcp__plugin_kit_notes__env", {"name": "WORD"}),
        ],
        "/kit:ship now",
        allow=("Bash", "Skill", "mcp__plugin_kit_notes"),
        prepare=INSTALL,
        prepared=INSTALLED,
    ),
    "a plugin that the project turns off": Case(
        _marketplace(PLUGIN) | {"old": "", LOCAL: {"enabledPlugins": {"kit@shop": False}}},
        [bash("rm -f old")],
        prepare=INSTALL,
        prepared=INSTALLED,
    ),
}

# Where Tiller differs on purpose: the facts of Claude Code alone, and those of Tiller alone.
# docs/claude-code.md gives the reasons.
MEANT = {
    "a typed skill in a subagent": (["0 requests"], ["1 requests"]),
    "skills": ([], ["saw «beside the skill»"]),
    "a command that counts from $1": (["saw «issue soon»"], ["saw «issue 7»"]),
    "one name in two places": (["saw «~/»"], ["saw «./»"]),
    "AGENTS.md beside CLAUDE.md": ([], ["saw «agents»"]),
    "a hook ends the turn before a call": (["made first"], []),
    "a hook grants a permission": (["made made"], []),
    "a guard that crashes": (["made made"], []),
}
