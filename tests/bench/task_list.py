"""The coding tasks in `task_data/`, one TOML file each."""

import os
import subprocess
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(__file__).with_name("task_data")
_FOR_JUDGES = """\
import subprocess, sys
from pathlib import Path
def run(*argv, given=""):
    return subprocess.run(argv, input=given, capture_output=True, text=True, timeout=20)
def python(*argv, given=""):
    return run(sys.executable, "-B", *argv, given=given)
def text(name):
    return Path(name).read_text()
"""


@dataclass(frozen=True)
class Task:
    prompt: str
    files: dict[str, str]
    judge: str  # Python, run in the project; it fails unless the task is done
    solution: str  # a shell script that does the task
    unchanged: list[str] = field(default_factory=list)  # files that a solution may not touch

    @property
    def judge_program(self) -> str:
        return _FOR_JUDGES + self.judge

    def lay_out(self, folder: Path) -> None:
        """As a repository with one commit."""
        for name, content in self.files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode())
            path.chmod(0o755 if content.startswith("#!") else 0o644)
        script = """git init -qb main; echo __pycache__ >> .git/info/exclude
            git config user.name Developer; git config user.email developer@example.com
            git add -A; git commit -qm Start"""
        environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["sh", "-ec", script], cwd=folder, env=environ, check=True)

    def tampered(self, folder: Path) -> str | None:
        for name in self.unchanged:
            if (
                not (path := folder / name).is_file()
                or path.read_bytes() != self.files[name].encode()
            ):
                return name
        return None


TASKS = {path.stem: Task(**tomllib.loads(path.read_text())) for path in sorted(DATA.glob("*.toml"))}
