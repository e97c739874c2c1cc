"""A loop's state in a few words, for the panel, the menus and line mode."""

from engine.log.store import now_ms
from engine.protocol.loop import IterationRow, LoopView, TaskCounts
from engine.protocol.views import Conversation
from tui.commands import wording
from tui.plaintext import one_line


def label(row: IterationRow) -> str:
    return one_line(f"{row.number} {row.hat_name}")


def doing(row: IterationRow, loop: LoopView) -> str:
    if row.status == "running":
        return one_line(
            f"checking: {loop.checking}" if loop.checking else row.trigger or "your choice"
        )
    return one_line(row.summary or row.status)


def spent(row: IterationRow, conversation: Conversation) -> str:
    taken, tasks = row.duration_ms, row.tasks
    if row.status == "running" and conversation.loop:
        taken = now_ms() - conversation.loop.iteration_clock_ms
    if row.status in ("running", "interrupted"):
        tasks = TaskCounts.of(conversation.todos)
    return wording.facts(
        wording.duration(taken / 1000),
        wording.dollars(row.cost),
        f"{tasks.closed}/{tasks.total} tasks" if tasks.total else "",
    )


def budget(loop: LoopView) -> str:
    """What is left while it runs, and what it took once it has stopped."""
    if loop.deadline_ms is None:
        return wording.facts(wording.duration(loop.elapsed_ms / 1000), wording.dollars(loop.cost))
    seconds, money = (loop.deadline_ms - now_ms()) / 1000, ""
    if loop.max_cost_usd is not None:
        money = f"${max(loop.max_cost_usd - (loop.cost or 0), 0):.2f} left"
    return wording.facts(money, f"{wording.duration(seconds)} left")


def next_hat(loop: LoopView) -> str:
    return next((one_line(hat.name) for hat in loop.hats if hat.id == loop.next_hat), "")
