"""One host with many sessions: streaming all at once, then the memory that each takes."""

import argparse
import contextlib
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil

from engine.tools.sandbox.standing import IDLE_SECONDS
from kit.fake_model import FakeModel
from kit.hosting import Processes, open_in_host
from kit.processes import ProcessTree
from kit.steps import Text, ToolCall
from kit.workloads import markdown

RATE = 50  # chunks a second, in each session
CHUNK = 8  # bytes


def numbered(name, seconds):
    return "".join(f"{name:03}{chunk:04} " for chunk in range(RATE * seconds))


@contextlib.contextmanager
def staged(script):
    with tempfile.TemporaryDirectory() as folder, FakeModel(script) as model:
        os.environ.update(HOME=folder, TILLER_HOME=f"{folder}/tiller", TILLER_LSP="off")
        os.mkdir(project := f"{folder}/project")
        with Processes(project) as tiller:
            host = psutil.Process(tiller.host().pid)
            yield tiller, host, lambda: tiller.join(open_in_host(model, project, mode="bypass"))


def streaming(sessions, seconds):
    """Returns whether every event arrived, in order."""
    sent, together = {}, threading.Barrier(sessions)

    def script(request):
        sent[name := int(request.body["messages"][-1]["content"])] = request
        together.wait()
        return [Text(numbered(name, seconds), CHUNK, RATE)]

    def follow(name, peer):
        peer.send("submit", text=str(name))
        delays, size = [], 0
        while (event := peer.read())["ev"] not in ("idle", "lagged"):
            if event["ev"] == "text":  # timed from its oldest chunk
                delays.append((size // CHUNK, time.monotonic()))
                size += len(event["text"])
        whole = "".join(each["text"] for each in peer.all("text")) == numbered(name, seconds)
        in_order = all(b["seq"] == a["seq"] + 1 for a, b in pairwise(peer.envelopes))
        return whole and in_order, [at - sent[name].chunks[chunk] for chunk, at in delays]

    with staged(script) as (_, host, new_session), ThreadPoolExecutor(sessions) as pool:
        peers = [new_session() for _ in range(sessions)]
        began, cpu = time.monotonic(), sum(host.cpu_times()[:2])
        results = list(pool.map(follow, range(sessions), peers))
        load = (sum(host.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
    intact = sum(ok for ok, _ in results)
    delays = statistics.quantiles([delay for _, each in results for delay in each], n=100)
    rate = min(len(r.chunks) / (r.chunks[-1] - r.chunks[0]) for r in sent.values())
    print(f"| Sessions with no event lost or out of order | {intact} of {sessions} |")
    print(f"| Chunks a second, slowest session | {rate:.0f} of {RATE} |")
    print(f"| Chunk to client, p50 and p99 | {delays[49] * 1e3:.0f}, {delays[98] * 1e3:.0f} ms |")
    print(f"| The host's CPU | {load:.0%} of a core |")
    return intact == sessions


def memory(sessions):
    """Each session has had one turn. A few come first, to pay for imports and threads."""

    def script(request):
        asked = request.body["messages"][-1]["role"] == "user"
        return [ToolCall("bash", {"command": "ls"})] if asked else markdown(2000, "", 1)

    with staged(script) as (_, host, new_session):

        def kilobytes():
            ProcessTree(os.getpid()).settle()
            return sum(p.memory_full_info().pss for p in (host, *host.children(True))) / 1000

        def after(count):
            for _ in range(count):
                (peer := new_session()).send("submit", text="Look around.")
                peer.next("done")
            at_once = kilobytes()
            time.sleep(IDLE_SECONDS + 3)  # Each has a sandbox standing by until then.
            return at_once, kilobytes()

        few = after(5)[1]
        at_once, later = ((each - few) / sessions for each in after(sessions))
    print(f"| A live session with a client, just after a command | {at_once:,.0f} KB |")
    print(f"| The same a minute later, when its sandbox has left | {later:,.0f} KB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=10, help="how long each reply streams")
    flags = parser.parse_args()
    print("| | |\n|---|--:|")
    intact = streaming(flags.sessions, flags.seconds)
    memory(flags.sessions)
    raise SystemExit(0 if intact else 1)


if __name__ == "__main__":
    main()
