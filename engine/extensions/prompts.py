"""The skills, commands and agents of one level of the set-up."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from engine.config.files import BadFile
from engine.config.hooks import FoundHook
from engine.extensions.agents import AGENT_KEYS, AgentFile, parse_agent
from engine.extensions.files import Watch
from engine.extensions.front_matter import read_document
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings, first_few
from engine.extensions.skill_files import SKILL_KEYS, parse_command, parse_skill
from engine.extensions.skills import Skill


class Prompts:
    """What is added later wins a clash of names. A bad file is named, and the rest load."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.skills: dict[str, Skill] = {}
        self.commands: dict[str, Skill] = {}
        self.agents: dict[str, AgentFile] = {}
        self.warnings: list[str] = []
        self._unused: dict[str, list[str]] = {}  # the names of the files that have each

    def __iter__(self) -> Iterator[Skill | AgentFile]:
        return iter((*self.skills.values(), *self.commands.values(), *self.agents.values()))

    def add_folder(self, top: Path, origin: Origin) -> None:
        for kind in ("skills",) if top.name == ".agents" else ("skills", "commands", "agents"):
            self.add(kind, top / kind, origin)

    def add(self, kind: str, place: Path, origin: Origin) -> None:
        """`place` holds them. A plugin may also name a single one."""
        if not self._watch.exists(place):
            return
        try:
            files = list(self._skill_files(place) if kind == "skills" else self._documents(place))
        except BadFile as error:
            files = []
            self.warnings.append(f"Skipped: {error}")
        for path in filter(self._watch.exists, files):
            try:
                self._add_file(kind, path, place.parent if path == place else place, origin)
            except BadFile as error:
                self.warnings.append(f"Skipped: {error}")

    def change_hooks(self, change: Callable[[FoundHook], FoundHook]) -> None:
        for known in (self.skills, self.commands):
            known |= {n: replace(s, hooks=tuple(map(change, s.hooks))) for n, s in known.items()}
        for name, agent in self.agents.items():
            self.agents[name] = replace(agent, hooks=tuple(map(change, agent.hooks)))

    def remarks(self) -> list[str]:
        return [
            f"Ignored: {what} in {first_few(names, 5)}." for what, names in self._unused.items()
        ]

    def _add_file(self, kind: str, path: Path, folder: Path, origin: Origin) -> None:
        document, notes = read_document(path), FileSettings()
        if kind == "agents":
            agent = parse_agent(document, folder, origin, notes)
            self.agents[name := agent.name] = agent
        else:
            parse = parse_skill if kind == "skills" else parse_command
            skill = parse(document, folder, origin, notes)
            (self.commands if skill.is_command else self.skills)[name := skill.name] = skill
        self.warnings += notes.warnings
        self.warnings += document.misspelt(AGENT_KEYS if kind == "agents" else SKILL_KEYS)
        for what in notes.unused:
            self._unused.setdefault(what, []).append(name)

    def _skill_files(self, place: Path) -> Iterator[Path]:
        single = os.path.isfile(place / "SKILL.md") and place.name != "skills"
        for skill in [place] if single else self._watch.children(place):
            yield from (p for p in self._watch.children(skill) if p.name.lower() == "skill.md")

    def _documents(self, place: Path) -> Iterator[Path]:
        files = [place] if os.path.isfile(place) else self._watch.walk(place)
        return (p for p in files if p.suffix.lower() == ".md" and not p.name.startswith("."))
