"""The narrow rule that "always" saves."""

import re
import shlex
from pathlib import Path

from engine.tools.needs import Runs
from engine.tools.workspace import Workspace, real

# With any arguments, these could do anything: only the very command is offered.
_EXACT = (
    r"python[\d.]*|node|ruby|perl|php|lua|(ba|z|da|k|fi)?sh|eval|source|\.|[gm]?awk|sed|find|rg|"
    r"sort|rm|rmdir|mv|cp|ln|dd|tee|chmod|chown|kill|pkill|killall|sudo|doas|su|env|xargs|ssh|"
    r"scp|rsync|curl|wget|tar|export|cat|head|tail|grep|watch|trap|exec"
)
_HAS_SUBCOMMANDS = (
    r"git|gh|npm|npx|pnpm|yarn|bun|deno|cargo|go|uv|uvx|pip3?|poetry|docker|podman|kubectl|"
    r"make|just|dotnet|mvn|gradle|brew|apt|apt-get|terraform|aws|gcloud|az|systemctl|bundle"
)
_TAKES_ANOTHER = {"run", "exec", "compose", "pr", "issue", "repo", "pip", "tool", "x", "dlx"}


def command_rule(run: Runs) -> str | None:
    if run.words[0] is None:
        return None
    kept = _prefix(run.words[0].rpartition("/")[2], run.words)
    words = [*run.assigns, *run.words[:kept]]
    known = [word for word in words if word is not None and "*" not in word]
    if len(known) < len(words):
        return None
    return f"bash({shlex.join(known)}{' *' if kept else ''})"


def network_rule(run: Runs) -> str | None:
    """The program. For one that runs whatever it is told to, no more than `command_rule` names."""
    name = run.words[0] or ""
    program = name.rpartition("/")[2]
    open_ended = re.fullmatch(rf"{_EXACT}|npx|bunx|uvx|make|just", program)
    if (open_ended and program not in ("curl", "wget")) or not name or "*" in name or run.assigns:
        return (rule := command_rule(run)) and f"network{rule.removeprefix('bash')}"
    return f"network({shlex.quote(name)} *)"


def _prefix(program: str, words: tuple[str | None, ...]) -> int | None:
    """How many words name what the command does. None means all of them."""
    if program.startswith("python") and len(words) > 2 and words[1] == "-m":
        return 3
    if re.fullmatch(_EXACT, program) or "=" in (words[0] or ""):
        return None
    if not re.fullmatch(_HAS_SUBCOMMANDS, program):
        return 1
    count = 3 if len(words) > 1 and words[1] in _TAKES_ANOTHER else 2
    named = [word for word in words[1:count] if word and word[0] != "-"]
    return count if len(named) == count - 1 and not re.fullmatch(_EXACT, named[-1]) else None


def path_rule(access: str, path: Path, workspace: Workspace) -> str:
    """The file's folder, unless that is the whole project, the home folder or above."""
    target = real(path)
    folder = target if target.is_dir() else target.parent
    wide = any(top.is_relative_to(folder) for top in (workspace.cwd, workspace.home))
    name = re.sub(r"[*?\[{]", r"[\g<0>]", workspace.show(target if wide else folder))
    if not name.startswith("/") and (wide or name.startswith("~")):
        name = f"./{name}"
    return f"{access}({name}{'' if wide else '/**'})"
