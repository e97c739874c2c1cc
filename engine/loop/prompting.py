"""An iteration's prompt: all that it knows of the loop."""

from collections.abc import Iterator, Sequence

from engine.loop.memories import Memory, listed
from engine.loop.routing import RESUME
from engine.protocol.entries import IterationBegan
from engine.protocol.loop import COORDINATOR, Hat, LoopSpec

NOTES_CHARS = 16_000
MEMORIES_CHARS = 8_000


def compose(
    spec: LoopSpec,
    hat: Hat,
    began: IterationBegan,
    scratchpad: str,
    notes: str,
    tasks: str,
    memories: Sequence[Memory],
) -> str:
    """`scratchpad` is where `notes` are kept."""
    if len(notes) > NOTES_CHARS:
        notes = f"[Only the end is shown. Shorten the file.]\n{notes[-NOTES_CHARS:]}"
    # A rejection is the coordinator's to act on, but whichever hat goes first must know of it.
    rejections = [s for s in began.waiting if s.topic == RESUME and not (s.source or s.target)]
    signals = (*began.signals, *rejections[-1:])
    events = (f"{each.topic}: {each.payload}".removesuffix(": ") for each in signals)
    sections = {
        f"Iteration {began.row.number}: {hat.name}": hat.instructions
        or _default_instructions(spec, hat),
        "Objective": spec.objective,
        "Guidance from the user": "\n\n".join(each.text for each in began.guidance),
        "Events for you": "\n".join(f"- {line}" for line in events),
        "Tasks": tasks,
        "Memories": listed(memories, MEMORIES_CHARS),
        "Scratchpad": notes,
        "How the loop works": "\n".join(f"- {rule}" for rule in _rules(spec, hat, scratchpad)),
    }
    return "\n\n".join(
        f"## {title}\n\n{text.strip()}" for title, text in sections.items() if text.strip()
    )


def _default_instructions(spec: LoopSpec, hat: Hat) -> str:
    if hat.id != COORDINATOR and hat.description:
        return hat.description
    if hat.id == COORDINATOR and len(spec.hats) > 1:
        return "Work out what is needed next, and hand it to the right hat with an event."
    return "Take the next useful step towards the objective, and verify it."


def _rules(spec: LoopSpec, hat: Hat, scratchpad: str) -> Iterator[str]:
    yield (
        "The next iteration will not remember this one. It gets the files, the todo list and the "
        f"scratchpad, `{scratchpad}`. Write there what it should know, then end your reply."
    )
    others = [each for each in spec.hats if each.triggers and each is not hat]
    if others or hat.publishes or spec.required_events:
        own = f" You may publish: {', '.join(hat.publishes)}." if hat.publishes else ""
        yield f'To publish an event, run `tiller emit TOPIC "what the next hat must know"`.{own}'
    for other in others:
        about = f": {other.description}" if other.description else "."
        yield f"{other.name} takes {', '.join(f'`{t}`' for t in other.triggers)}{about}"
    if spec.ralph_tools:
        yield (
            "Tasks that have an id change only by `tiller tools task`: `add TITLE` or "
            "`ensure TITLE --key KEY`, with `-p 1-5`, `-d TEXT` or `--blocked-by IDS`; "
            "`ready`; `list`; and `show`, `start`, `close`, `reopen` or `fail`, each with the id."
        )
        yield (
            "For lasting lessons, run `tiller tools memory add TEXT --tags A,B "
            "-t pattern|decision|fix|context`. It also has `search WORDS` and `delete ID`."
        )
    yield (
        "To declare the objective met, once you have verified all of it and no task is open, "
        f"end your reply with `{spec.completion_promise}` alone on the last line, without quotes."
    )
    if spec.required_events:
        yield f"Before that, these must have been published: {', '.join(spec.required_events)}."
    if spec.check:
        yield f"The loop ends only if this then succeeds: `{spec.check}`"
    yield from spec.guardrails
