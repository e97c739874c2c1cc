"""Whether cost follows the screen: a hundred times the history, and ten times the reply."""

import os
import statistics
import time

from bench.harness import installed
from bench.logs import write_session
from bench.scenarios import RATE, SLOW, await_end, echo_delays, exchange, type_keys
from bench.stage import await_echo, erase_probes
from kit.steps import Text
from kit.terminal import COLUMNS, ROWS

RUNS = 3
CHUNK_BYTES = 160  # ten times the race's, so that a megabyte takes six seconds
PAGE_UP = "\x1b[5~"
SHAPES = {
    "prose": ("", "The **parser** reads buffer {n} and keeps the `index` of each boundary. "),
    "one code fence": ("```python\n", "value_{n} = load({n}, name='buffer')  # the queue\n"),
    "one list": ("", "- The **parser** reads buffer {n} and keeps its `index`.\n"),
    "one table": ("| Name | Note |\n|---|---|\n", "| row {n} | The **parser** reads it. |\n"),
}


def _reaction(terminal, act):
    """Milliseconds until the screen differs."""
    before = terminal.text()
    began = time.monotonic()
    act()
    shown = terminal.wait_for(lambda text: text != before)
    time.sleep(0.15)
    return (shown - began) * 1000


def _continued(stage):
    with stage.launch(resume=True) as terminal:
        shown = await_echo(terminal, also="LASTWORD", timeout=SLOW)
        yield "continue (ms)", (shown - terminal.spawned_at) * 1000
        erase_probes(terminal)
        keys = type_keys(terminal)
        yield from echo_delays(terminal, keys, "typing")
        terminal.key("backspace", len(keys) + 2)
        terminal.tree.settle()
        pages = [_reaction(terminal, lambda: terminal.type(PAGE_UP)) for _ in range(10)]
        yield "page up (ms)", statistics.median(pages)
        widths = [COLUMNS - 10 * (number % 2) for number in range(1, 7)]
        resizes = [_reaction(terminal, lambda w=w: terminal.resize(w, ROWS)) for w in widths]
        yield "resize (ms)", statistics.median(resizes)


def histories(stage):
    os.environ["TILLER_HOME"] = str(stage.root / "home" / "tiller")
    folders, samples = {}, {}
    for messages in (300, 30_000):
        stage.reset()
        write_session(stage.folder, messages // 2, "LASTWORD")
        folders[messages] = stage.folder
    for run in range(RUNS + 1):
        for messages, stage.folder in folders.items():
            for label, value in _continued(stage):
                label = label if run else "continue, no checkpoint yet (ms)"
                samples.setdefault(label, {}).setdefault(messages, []).append(value)
                if not run:
                    time.sleep(3)
                    break
    print("| | 300 messages | 30,000 | ratio |\n|---|--:|--:|--:|")
    for label, by_size in samples.items():
        small, large = map(statistics.median, by_size.values())
        print(f"| {label} | {small:.1f} | {large:.1f} | {large / small:.2f} |", flush=True)


def _reply_cpu(stage, shape, size):
    head, line = SHAPES[shape]
    body = "".join(line.format(n=n) for n in range(size // len(line)))
    ending = "```\n" * head.startswith("```") + "\n\nTHEEND\n"
    stage.reset()
    with stage.opened() as terminal:
        exchange(stage, terminal)
        before = terminal.tree.cpu()
        await_end(stage.send(terminal, [Text(head + body + ending, CHUNK_BYTES, RATE)])[1])
        terminal.tree.settle(SLOW)
        spent = terminal.tree.cpu() - before
        terminal.wait_for("THEEND", SLOW)
        return spent


def replies(stage):
    print("\n| CPU (s) | 100 KB | 1 MB | ratio |\n|---|--:|--:|--:|")
    for shape in SHAPES:
        small, large = (_reply_cpu(stage, shape, size) for size in (100_000, 1_000_000))
        print(f"| {shape} | {small:.2f} | {large:.2f} | {large / small:.1f} |", flush=True)


def main():
    with installed(["tiller"]) as stages:
        histories(stages["tiller"])
        replies(stages["tiller"])


if __name__ == "__main__":
    main()
