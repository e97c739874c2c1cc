"""`[worktree]`."""

from engine.config.section import Section


class WorktreeConfig(Section):
    copy: tuple[str, ...] | None = None
    """Ignored files to copy into it, as `.gitignore` patterns. Unset: `.env` and `.env.*`."""
    setup: str | None = None
    """A shell command that runs in it once, such as `npm ci`."""
