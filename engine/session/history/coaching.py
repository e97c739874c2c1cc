"""Which steps are open to a small model that is asked for a change, and what it has left undone.

The prompt is judged by its English words. A wrong guess costs a few calls, or withholds the help.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice, starmap, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from engine.protocol.items import (
    AssistantItem,
    Item,
    SystemItem,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    UserItem,
)
from engine.providers.model import Request
from engine.session.session import Session
from engine.tools.walk import project_files

_MOST_STEPS = 10  # After that many, it is left to end the turn as it sees fit.
_LOOKS = 4  # calls after which it may answer with nothing changed
_FILES_NAMED = 40
_SHORT_FILE = 2500  # characters; one that it writes anew more surely than it edits
_FILE_NAME = re.compile(r"[\w/-]+\.[A-Za-z]\w{0,4}\b")
_CHANGE = re.compile(
    r"(?i)(?:^|[.,:;!?]\s+|\b(?:please|and|then|you)\s+)"
    r"(?:add|append|bump|change|commit|convert|correct|create|delete|edit|fix|generate|implement"
    r"|insert|lower|make|modify|move|put|raise|refactor|remove|rename|replace|rewrite|save|set"
    r"|sort|update|write)\b|\b(?:must|should)\b(?!(?:[^.]|\.\S)*\?)"
)
_PROJECT = re.compile(
    rf"{_FILE_NAME.pattern}|`|\w_\w|\w\(|\w/\w"
    r"|(?i:\b(?:project|repo\w*|files?|folder|code|tests?|bug|build|makefile|readme)\b)"
)
_FAILING = re.compile(r"[^`]*`([^`\n]+)`[^.]*\b(?:fail|crash|error|break|work|pass)")
_MOVING = re.compile(rf"(?i)\b(?:rename|move|copy) (?:the )?(?:file )?`?{_FILE_NAME.pattern}")
_WRITING = re.compile(
    r"[^2&]>|\b(?:sed|perl) .*-\w*i|\b(?:chmod|commit|cp|mkdir|mv|rm|tee|touch)\b"
)
_UNCOMMITTED = "Nothing has been committed yet. Run git commit -am with a message."

Step = tuple[ToolUseBlock, ToolResult]


class _Choice(NamedTuple):
    tool: str
    values: list[str] | None = None  # of its first argument; None for any
    dictated: bool = False

    def narrow(self, tool: ToolSpec) -> ToolSpec:
        if self.values is None:
            return tool
        main = tool.input_schema["required"][0]
        schema: dict[str, Any] = tool.input_schema | (
            {"required": [main], "properties": {}} if self.dictated else {}
        )
        properties = schema["properties"] | {main: {"enum": self.values}}
        return replace(tool, input_schema=schema | {"properties": properties})


class Task(NamedTuple):
    prompt: str
    steps: list[Step]
    last: Item

    @property
    def changed(self) -> bool:
        return any(starmap(_changes, self.steps))

    @property
    def since_change(self) -> list[Step]:
        return list(takewhile(lambda step: not _changes(*step), reversed(self.steps)))

    @property
    def texts(self) -> dict[str, str]:
        """The files that it knows as they now are."""
        texts: dict[str, str] = {}
        for call, result in self.steps:
            path = str(call.input.get("path"))
            if call.name == "read" and result.seen:
                texts[path] = result.content
            elif call.name == "write" and result.diff:
                texts[path] = str(call.input.get("content")).rstrip("\n")
            elif _changes(call, result):
                texts = {}
        return texts

    @property
    def failing(self) -> str | None:
        """The command that the prompt complains of."""
        return found[1] if (found := _FAILING.match(self.prompt)) else None

    @property
    def checked(self) -> ToolResult | None:
        """What that command has given since the last change."""
        ran = (r for call, r in self.since_change if call.input.get("command") == self.failing)
        return next(ran, None) if self.failing else None

    @property
    def short(self) -> dict[str, str]:
        return {n: t for n, t in self.texts.items() if len(t) < _SHORT_FILE and "```" not in t}

    def dictate(self, path: str) -> UserItem:
        """Alone with the files, it writes better code than among tools and their results."""
        short, result = self.short, self.checked
        if result and result.is_error:  # Shown other files too, it runs them together.
            parts = [f"`{self.failing}` printed:\n```\n{result.content[:1000]}\n```"]
        else:
            parts = [f"{name}:\n```\n{text}\n```" for name, text in short.items() if name != path]
        if path in short:
            parts.append(f"{path}:\n```\n{short[path]}\n```")
        how = "updated file, keeping all that need not change" if path in short else "file"
        ask = f"Write {path}. Give the whole {how}, in one code block, with no explanation."
        return UserItem("\n\n".join([*parts, self.prompt, ask]))


def task_of(session: Session) -> Task | None:
    """If a small model was asked to change the project, and the user has not stepped in since."""
    if not (session.models.current and session.models.current.compact) or session.mode == "plan":
        return None
    items = session.state.history.items[-4 * _MOST_STEPS :]
    task, asked = None, {}
    for item in items:
        if isinstance(item, AssistantItem):
            asked = {call.id: call for call in item.calls}
        elif isinstance(item, ToolResultsItem) and task:
            task.steps.extend(
                (asked[r.tool_use_id], r) for r in item.results if r.tool_use_id in asked
            )
            task = None if any(each.outcome for each in item.results) else task
        elif isinstance(item, UserItem) and (item.typed or item.reason == "interrupted"):
            words = item.text[:2000]
            prompted = item.synthetic in (None, "iteration")
            wanted = prompted and _CHANGE.search(words) and _PROJECT.search(words)
            task = Task(words, [], items[-1]) if wanted else None
    return task


def guided(session: Session, request: Request) -> Request:
    """With the calls that it must choose from, unless it is free to answer."""
    if not (task := task_of(session)) or len(task.steps) >= _MOST_STEPS:
        return request
    offered = {tool.name: tool for tool in request.tools}
    choices = _choices(task, session.briefing.files)
    must_call = [
        choice.narrow(offered[choice.tool]) for choice in choices if choice.tool in offered
    ]
    if not must_call:
        return request
    earlier = _talk_before(session)
    return replace(
        request, must_call=must_call, dictation=lambda path: [*earlier, task.dictate(path)]
    )


def _choices(task: Task, files: Sequence[str]) -> list[_Choice]:
    texts, recent = task.texts, [call.name for call, _ in task.since_change]
    all_known = 0 < len(files) < _FILES_NAMED
    read = _Choice("read", [name for name in files if name not in texts] if all_known else None)
    # Whether to run it at all is the model's to judge, from the prompt.
    ran = any(call.input.get("command") == task.failing for call, _ in task.steps)
    if task.failing and not task.checked and (ran or not task.steps):
        return [_Choice("bash", [task.failing])] + [read] * (not ran and read.values != [])
    last = task.last
    advised = last.text if isinstance(last, UserItem) and last.synthetic == "coaching" else ""
    if advised == _UNCOMMITTED:
        return [_Choice("bash")]
    failed = bool(task.steps) and task.steps[-1][1].is_error
    looking = recent[:1] in (["read"], ["grep"]) and len(recent) < _LOOKS
    if not (advised or failed or looking) and (task.changed or len(task.steps) >= _LOOKS):
        return []
    named = _FILE_NAME.findall(task.prompt)
    new = [name for name in named if not any(file.endswith(name) for file in (*files, *texts))]
    if len(named) > len(new) > 0 and not task.changed and _MOVING.search(task.prompt):
        return [_Choice("bash")]  # It would make up the new file's text.
    # It would sooner bend a test than find the fault.
    open_to = [name for name in texts if name in named or not (task.failing and "test" in name)]
    tried = {call.input.get("path") for call, _ in task.steps if call.name == "write"}
    if task.failing and (set(open_to) - tried or read.values):  # The fault is likelier elsewhere.
        open_to = [name for name in open_to if name not in tried]
    short = [name for name in open_to if name in task.short]
    choices = [
        read,
        _Choice("edit", short, dictated=True),
        _Choice("edit", [name for name in open_to if name not in short]),
        _Choice("write", [*short, *new], dictated=True),
    ]
    if "grep" not in recent and len(new) == len(named) and not (task.failing and all_known):
        choices.append(_Choice("grep", list(dict.fromkeys(re.findall(r"\w{3,}", task.prompt)))))
    if task.failing and all_known:
        choices.append(_Choice("bash", [] if task.checked else [task.failing]))
    elif recent[:1] != ["bash"]:
        choices.append(_Choice("bash"))
    return [choice for choice in choices if choice.values != []]


def _talk_before(session: Session) -> list[Item]:
    """The user's instructions, and the words of the last exchanges."""
    masked = map(session.project.tools.masker.mask, (session.briefing.instructions or {}).values())
    talk = [
        item
        for item in session.state.history.items[-8 * _MOST_STEPS :]
        if (isinstance(item, UserItem) and item.typed)
        or (isinstance(item, AssistantItem) and not item.calls)
    ]
    while talk and isinstance(talk.pop(), AssistantItem):  # down to this task's own prompt
        pass
    return [*map(SystemItem, masked), *talk[-4:]]


def advice(session: Session, reply: AssistantItem) -> str | None:
    """For a reply that would end the turn. One that asks the user something does end it."""
    if not (task := task_of(session)) or reply.text.rstrip().endswith("?"):
        return None
    commands = "\n".join(str(c.input.get("command")) for c, r in task.steps if not r.is_error)
    if not task.changed:
        return "No file has been changed yet. If one should be, do it now."
    if task.failing and not task.checked:
        return f"Run `{task.failing}` with bash, to see whether it works now."
    if re.search(r"(?i)(?:^|[.,] |and |then )commit\b", task.prompt) and "commit" not in commands:
        return _UNCOMMITTED
    if re.search(r"(?i)\b(?:everywhere|all|every)\b", task.prompt):
        found = (r.content for call, r in task.steps if call.name == "grep")
        hits = {line.partition(":")[0] for text in found for line in text.splitlines()}
        changed = {call.input.get("path") for call, result in task.steps if result.diff}
        if changed and (left := sorted(hits.intersection(session.briefing.files) - changed)):
            return f"Your search also found {', '.join(left)}. Read and change what needs it."
    return None


def _changes(call: ToolUseBlock, result: ToolResult) -> bool:
    command = str(call.input.get("command", ""))
    return bool(result.diff or (not result.is_error and _WRITING.search(command)))


def files_in(folder: Path, objection: Callable[[Path], object]) -> tuple[str, ...]:
    """Blocking. Those nearest the top: it guesses names that it is not told."""
    names = sorted(islice(project_files(folder), 5000), key=lambda name: (name.count("/"), name))
    shown = (name for name in names if name.isprintable() and not objection(folder / name))
    return tuple(islice(shown, _FILES_NAMED))


def files_note(files: Sequence[str]) -> str:
    return f"{'Some of the' if len(files) == _FILES_NAMED else 'The'} files: {', '.join(files)}"
