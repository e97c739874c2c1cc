"""The record of a loop's stop, with an account from which the chat can go on."""

from engine.log.loop_state import LoopState
from engine.loop.folder import LoopFolder
from engine.loop.judging import INTERRUPTED
from engine.protocol.entries import ItemAdded, LoopStopped
from engine.protocol.items import AssistantItem, TextBlock
from engine.protocol.loop import LoopOutcome
from engine.session.session import Session
from engine.text import duration
from engine.worktrees.places import tree_of

_LISTED = 8


def record_stop(
    session: Session, loop: LoopState, outcome: LoopOutcome, *, crashed: bool = False
) -> None:
    session.record(LoopStopped(outcome, crashed))
    session.record(ItemAdded(AssistantItem((TextBlock(_account(session, loop, outcome)),))))
    session.notify("done", outcome.message)


def record_crash(session: Session, loop: LoopState) -> None:
    outcome = LoopOutcome("interrupted", "Tiller stopped while the loop ran.", INTERRUPTED)
    record_stop(session, loop, outcome, crashed=True)


def _account(session: Session, loop: LoopState, outcome: LoopOutcome) -> str:
    count, cwd = loop.iteration, session.project.cwd.resolve()
    cost = "" if loop.cost is None else f", for ${loop.cost:.2f}"
    rows = (f"{r.number}. {r.hat_name}: {r.summary or r.status}" for r in loop.rows[-_LISTED:])
    scratchpad = LoopFolder(cwd, loop.id).scratchpad.relative_to(cwd)
    closing = f"Its notes are in `{scratchpad}`."
    if tree := tree_of(cwd):
        closing = f"Its work is in the worktree `{tree}`. {closing}"
    if outcome.reason != "completed":
        kept = ", with the guidance that waits" * bool(loop.guidance)
        where = f" --worktree {tree.name}" if tree else ""
        closing += f" `/loop --continue` or `tiller run --continue{where}` goes on with it{kept}."
    parts = (
        f"{outcome.message} The loop ran {count} iteration{'s' * (count != 1)} "
        f"in {duration(loop.elapsed_ms / 1000)}{cost}.",
        "\n".join(rows),
        closing,
    )
    return "\n\n".join(filter(None, parts))
