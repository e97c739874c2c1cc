"""Git, as work on worktrees runs it. Blocking."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from engine import git, repository
from engine.config.consent import Consent
from engine.errors import UsageError
from engine.process.git import INERT, OFFLINE, READ_ONLY, Git


def untrusted(folder: Path, consent: Consent) -> list[repository.Wish]:
    wishes = repository.wishes(folder, git.untied(os.environ))
    return [wish for wish in wishes if not consent.covers(str(wish))]


class Runner(NamedTuple):
    cwd: Path
    options: Sequence[str] = ()
    attended: bool = False  # no screen is up, so git may ask for a password
    only_reads: bool = False

    @classmethod
    def reading(cls, folder: Path, consent: Consent) -> Self:
        """It takes no lock, and runs nothing that is not trusted."""
        if (options := repository.overrides(refused := untrusted(folder, consent))) is None:
            raise UsageError(repository.refusal(refused))
        return cls(folder, (*INERT, *options), only_reads=True)

    @classmethod
    def writing(cls, folder: Path, consent: Consent) -> Self:
        """Files that went in or out without their filters would be wrong."""
        if refused := untrusted(folder, consent):
            raise UsageError(repository.refusal(refused))
        return cls(folder)

    def say(self, *args: str, failure: str | None = None, input: bytes = b"") -> str:
        """If git fails, this raises `failure`, or without one returns nothing."""
        status, output, errors = self._run(args, input)
        if status and failure:
            raise UsageError(f"{failure}. Git said: {git.complaint(errors or output, status)}")
        return "" if status else os.fsdecode(output).removesuffix("\n")

    def names(self, *args: str, failure: str | None = None, input: bytes = b"") -> list[str]:
        """For a command that is given `-z`."""
        return self.say(*args, failure=failure, input=input).split("\0")[:-1]

    def succeeds(self, *args: str) -> bool:
        return not self._run(args, b"")[0]

    def _run(self, args: Sequence[str], input: bytes) -> tuple[int, bytes, bytes]:
        environ = git.untied(os.environ) | ({**READ_ONLY, **OFFLINE} if self.only_reads else {})
        if not self.attended:
            environ["GIT_TERMINAL_PROMPT"] = "0"
        try:
            done = Git(self.cwd, environ, self.options, self.attended).run(*args, input=input)
        except (FileNotFoundError, PermissionError):
            if not self.cwd.is_dir():
                raise UsageError(f"The folder {self.cwd} is gone.") from None
            raise UsageError("Worktrees need git. Install it.") from None
        return done.returncode, done.stdout, done.stderr
