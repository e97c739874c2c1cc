"""The timed scenarios. Each yields (row label, value) pairs for one run of one app."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from bench.harness import log
from bench.repositories import make_repository
from bench.stage import Stage, await_echo, erase_probes, write
from kit.fake_model import Request
from kit.steps import Reply, Stall, Text
from kit.terminal import Failure, Terminal
from kit.workloads import markdown

RATE = 1000  # chunks per second, of about 16 bytes
SLOW = 240  # seconds allowed for an app to catch up
ANCHOR = "K%"  # typed first, so that a letter elsewhere on screen cannot pass for an echo
KEYSTROKES = "vxjkwbyfmghpcdlnrtsa" * 3
KEY_INTERVAL = 0.103  # not a multiple of any usual frame time

Results = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Sizes:
    stream_bytes: int
    exchanges: int


def exchange(stage: Stage, terminal: Terminal) -> float:
    """One short turn. Returns the milliseconds from Enter to the request."""
    marker = stage.marker("END")
    pressed, request = stage.send(terminal, f"Fine. {marker}\n")
    terminal.wait_for(marker)
    terminal.tree.settle()
    return (request.arrived - pressed) * 1000


def await_end(request: Request) -> None:
    if not request.done.wait(SLOW) or request.disconnected or request.problems:
        raise Failure(f"reply not delivered {request.problems or ''}".strip())


def type_keys(terminal: Terminal, until: Callable[[], bool] = lambda: False) -> list[float]:
    """Type on a fixed schedule, without waiting for echoes. Returns when each key was sent."""
    terminal.type(ANCHOR)
    sent = []
    for key in KEYSTROKES:
        time.sleep(KEY_INTERVAL)
        if until():
            break
        sent.append(terminal.type(key))
    return sent


def echo_delays(terminal: Terminal, sent: list[float], where: str) -> Results:
    delays = sorted(
        (terminal.wait_for(ANCHOR + KEYSTROKES[:count], SLOW) - at) * 1000
        for count, at in enumerate(sent, 1)
    )
    if not delays or delays[0] < 0:
        raise Failure("echoes could not be matched to keys")
    yield f"key echo p50, {where} (ms)", statistics.median(delays)
    yield f"key echo p95, {where} (ms)", delays[math.ceil(len(delays) * 0.95) - 1]


def _memory(terminal: Terminal, when: str) -> Results:
    pss, rss = terminal.tree.memory()
    yield f"PSS {when} (MB)", pss
    yield f"RSS {when} (MB)", rss


def start(stage: Stage, _: Sizes) -> Results:
    with stage.launch() as terminal:
        yield "spawn to echo (ms)", (await_echo(terminal) - terminal.spawned_at) * 1000
        # A prompt can be drawn long before it works, so also time the earliest possible request.
        text = stage.marker("ASK")
        write(terminal, text)
        while not (request := stage.find_request(text)):
            if terminal.key("enter") > terminal.spawned_at + 90:
                raise Failure("no request in 90 s")
            with contextlib.suppress(Failure):
                stage.await_request(text, timeout=0.2)
        yield "spawn to first request (ms)", (request.arrived - terminal.spawned_at) * 1000
        yield "first request (KB)", len(request.raw) / 1000
        yield "CPU until then (s)", terminal.tree.cpu()


def argument(stage: Stage, _: Sizes) -> Results:
    """The first message is on the command line, so nothing waits for typing."""
    text, marker = stage.marker("ASK"), stage.marker("END")
    stage.replies.append(f"Fine. {marker}\n")
    with stage.launch(prompt=text) as terminal:
        request = stage.await_request(text)
        yield "spawn to request (ms)", (request.arrived - terminal.spawned_at) * 1000
        yield (
            "spawn to reply on screen (ms)",
            (terminal.wait_for(marker) - terminal.spawned_at) * 1000,
        )


def idle(stage: Stage, _: Sizes) -> Results:
    with stage.opened() as terminal:
        time.sleep(2)
        before, began = terminal.tree.cpu(), time.monotonic()
        time.sleep(5)
        yield "CPU (% of a core)", (terminal.tree.cpu() - before) / (time.monotonic() - began) * 100
        yield from _memory(terminal, "at rest")
        yield from echo_delays(terminal, type_keys(terminal), "at rest")


def submit(stage: Stage, _: Sizes) -> Results:
    with stage.opened() as terminal:
        yield "Enter to request, first turn (ms)", exchange(stage, terminal)
        later = [exchange(stage, terminal) for _ in range(3)]
        yield "Enter to request, later turns (ms)", statistics.median(later)


def _start_stream(stage: Stage, terminal: Terminal, sizes: Sizes) -> tuple[Request, str]:
    marker = stage.marker("END")
    return stage.send(terminal, [Text(markdown(sizes.stream_bytes, marker), rate=RATE)])[1], marker


def stream(stage: Stage, sizes: Sizes) -> Results:
    with stage.opened() as terminal:
        exchange(stage, terminal)  # keeps first-turn costs out
        cpu_before, bytes_before = terminal.tree.cpu(), terminal.bytes_written
        request, marker = _start_stream(stage, terminal, sizes)
        await_end(request)
        # Take the readings before pyte starts to compete for the machine.
        terminal.tree.settle(SLOW)
        read_at, cpu, written = time.monotonic(), terminal.tree.cpu(), terminal.bytes_written
        shown = terminal.wait_for(marker, SLOW)
        if shown > read_at:  # the app was quiet, but had not finished
            terminal.tree.settle()
            cpu, written = terminal.tree.cpu(), terminal.bytes_written
        yield "CPU (s)", cpu - cpu_before
        yield "last chunk to screen (ms)", (shown - request.chunks[-1]) * 1000
        yield "first chunk to last on screen (s)", shown - request.chunks[0]
        yield "terminal output (KB)", (written - bytes_before) / 1000
        yield from _memory(terminal, "afterwards")


def typing(stage: Stage, sizes: Sizes) -> Results:
    with stage.opened() as terminal:
        exchange(stage, terminal)
        request, _ = _start_stream(stage, terminal, sizes)
        sent = type_keys(terminal, until=request.done.is_set)
        await_end(request)
        terminal.tree.settle(5)
        yield from echo_delays(terminal, sent, "while streaming")


def cancel(stage: Stage, _: Sizes) -> Results:
    with stage.opened() as terminal:
        exchange(stage, terminal)
        ignored = 0
        for rate in (50, RATE):
            reply: Reply = [Text(markdown(100_000, "END"), rate=rate), Stall(SLOW)]
            request = stage.send(terminal, reply)[1]
            time.sleep(2)
            for _press in range(stage.app.cancel_presses - 1):
                terminal.key("esc")
                time.sleep(0.3)
            if request.done.is_set() or not request.chunks:
                raise Failure("not streaming when Esc was due")
            presses: list[float] = []
            while not request.done.is_set() and len(presses) < 3:
                presses.append(terminal.key("esc"))
                request.done.wait(15)
            if not request.disconnected:
                raise Failure("still connected after three presses of Esc")
            delay = (request.disconnected - presses[-1]) * 1000
            yield f"Esc to disconnect, {rate} chunks/s (ms)", delay
            ignored += len(presses) - 1
            terminal.tree.settle()
        yield "presses with no effect in 15 s", ignored


def _build_history(stage: Stage, exchanges: int) -> str:
    """Chat through the interface, so that the app saves what it normally would."""
    marker = ""
    with stage.opened(bulk=True) as terminal:
        for number in range(exchanges):
            text, marker = stage.marker("ASK"), stage.marker("END")
            stage.replies.append([Text(markdown(2000, marker, seed=number), size=4096)])
            terminal.paste(f"{text} Please explain the next part.")
            terminal.wait_for(text)
            terminal.key("enter")
            await_end(stage.await_request(text))
            terminal.wait_for(marker)
            stage.model.requests.clear()
            if (number + 1) % 50 == 0:
                log(
                    f"  {number + 1} exchanges after {time.monotonic() - terminal.spawned_at:.0f} s"
                )
        terminal.tree.settle()
        time.sleep(2)
    return marker


def history(stage: Stage, sizes: Sizes) -> Results:
    if not stage.history:
        stage.history = stage.folder, _build_history(stage, sizes.exchanges)
    stage.folder, marker = stage.history
    with stage.launch(resume=True) as terminal:
        shown = await_echo(terminal, also=marker, timeout=SLOW)
        yield "continue to last message and echo (ms)", (shown - terminal.spawned_at) * 1000
        erase_probes(terminal)
        yield "CPU to continue (s)", terminal.tree.cpu()
        yield from _memory(terminal, "after continuing")
        sent = type_keys(terminal)
        yield from echo_delays(terminal, sent, "long history")
        terminal.key("backspace", len(ANCHOR) + len(sent))
        terminal.tree.settle()
        marker = stage.marker("END")
        pressed, request = stage.send(terminal, [Text(markdown(2000, marker), size=4096)])
        terminal.wait_for(marker)
        terminal.tree.settle()
        stage.history = stage.folder, marker
        if request.raw.count(b"Please explain the next part.") < sizes.exchanges:
            raise Failure("the request lacks part of the history")
        yield "Enter to request (ms)", (request.arrived - pressed) * 1000


def oneshot(stage: Stage, _: Sizes) -> Results:
    marker = stage.marker("END")
    stage.replies.append(f"Fine. {marker}\n")
    with stage.headless("Say something.") as terminal:
        ended = terminal.wait_exit()
        terminal.wait_for(marker, 1)
        if terminal.exit_status:
            raise Failure(f"exited with status {terminal.exit_status}")
        yield "wall time (ms)", (ended - terminal.spawned_at) * 1000
        yield "CPU (s)", terminal.tree.cpu()


def work(stage: Stage, _: Sizes) -> Results:
    """A turn of shell commands that each change a file, in a large repository."""
    make_repository(stage.folder, 20_000, packed=False)
    with stage.opened() as terminal:
        marker, steps = stage.marker("END"), 12
        think = Stall(0.3)  # a fast model's pause, in which an app may catch up
        calls = [[think, stage.app.shell_call(f"echo {n} >> notes.txt")] for n in range(steps)]
        cpu_before = terminal.tree.cpu()
        first = stage.send(terminal, calls[0], *calls[1:], f"Fine. {marker}\n")[1]
        terminal.wait_for(marker, SLOW)
        terminal.tree.settle()
        turns = [r for r in stage.turns() if r.arrived >= first.arrived]
        if len((stage.folder / "notes.txt").read_text().split()) != steps:
            raise Failure("not every command ran")
        waits = [(b.arrived - a.chunks[-1]) * 1000 for a, b in pairwise(turns)]
        yield "call to next request, first (ms)", waits[0]
        yield "call to next request, later (ms)", statistics.median(waits[1:])
        yield "CPU (s)", terminal.tree.cpu() - cpu_before


SCENARIOS: dict[str, Callable[[Stage, Sizes], Results]] = {
    run.__name__: run
    for run in (work, start, argument, oneshot, idle, submit, stream, typing, cancel, history)
}
