"""A worktree's progress in words."""

from engine.extensions.settings import first_few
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


def ignored(work: Progress) -> str:
    return f"Removing it deletes its ignored {first_few(work.ignored, 4)}." * bool(work.ignored)


def conflict_prompt(work: Progress, files: tuple[str, ...]) -> str:
    return (
        f"Merging {work.target.branch} into this worktree has stopped at conflicts in "
        f"{first_few(files, 30)}. Resolve them so that what both sides meant is kept, and run the "
        "checks. Do not commit or abort the merge: I will finish it."
    )
