"""Sessions that the real agents recorded, put where each keeps them."""

import sqlite3
from contextlib import closing
from pathlib import Path

RECORDED = Path(__file__).parent.parent / "recorded/agents"
HOMES = {"claude": ".claude", "codex": ".codex", "pi": ".pi", "gemini": ".gemini"}


def install(agent, folder):
    """As if it had worked in that folder. Returns the file with the conversation."""

    def moved(text, slug=False):
        old, new = "/home/user/project", str(folder)
        return (
            text.replace(old.replace("/", "-"), new.replace("/", "-"))
            if slug
            else text.replace(old, new)
        )

    if agent == "opencode":
        path = Path.home() / ".local/share/opencode/opencode.db"
        path.parent.mkdir(parents=True)
        with closing(sqlite3.connect(path)) as database:
            dump = moved((RECORDED / "opencode/opencode.sql").read_text())
            database.executescript(f"PRAGMA journal_mode=WAL; BEGIN; {dump} COMMIT;")
        return path
    written = []
    for file in sorted((RECORDED / agent).rglob("*")):
        if file.is_file():
            path = Path.home() / HOMES[agent] / moved(str(file.relative_to(RECORDED / agent)), True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(moved(file.read_text()))
            written += [path] * (path.suffix == ".jsonl")
    return written[0]
