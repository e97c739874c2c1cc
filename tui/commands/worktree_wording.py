"""A worktree's progress in words."""

from collections.abc import Sequence

from engine.extensions.settings import first_few
from engine.protocol.views import Status
from engine.worktrees.progress import Progress
from tui.commands.wording import facts, plural


def changes(work: Progress) -> str:
    return (
        facts(
            "its folder is gone" * work.missing,
            plural(len(work.conflicts), "conflict") * bool(work.conflicts),
            plural(work.commits, "commit") * bool(work.commits),
            f"{plural(len(work.changed), 'file')} changed" * bool(work.changed),
        )
        or "no changes"
    )


def branch(work: Progress) -> str:
    return work.tree.branch or f"detached at {work.tree.head[:7]}"


def unpushed(work: Progress) -> str:
    return f"unpushed commits in {first_few(work.nested, 4)}" * bool(work.nested)


def side_effects(work: Progress, live: Sequence[Status]) -> str:
    jobs = sum(each.jobs for each in live)
    folders = tuple(name for name in work.ignored if name.endswith("/"))
    ignored = [name for name in work.ignored if not name.removesuffix("/").startswith(folders)]
    effects = (
        f"deletes its ignored {first_few(ignored, 4)}" * bool(ignored),
        f"stops {plural(jobs, 'running job')}" * bool(jobs),
    )
    return f"Removing it {' and '.join(filter(None, effects))}." * any(effects)


def commit_subject(title: str) -> str:
    """A title that was cut short ends after its last whole sentence, or else word."""
    if not title.endswith("…"):
        return title
    return title.rpartition(". ")[0] or f"{title.rpartition(' ')[0] or title[:-1]}…"


def conflict_prompt(work: Progress, files: tuple[str, ...]) -> str:
    return (
        f"Merging {work.target.branch} into this worktree has stopped at conflicts in "
        f"{first_few(files, 30)}. Resolve them so that what both sides meant is kept, and run the "
        "checks. Do not commit or abort the merge: I will finish it."
    )
