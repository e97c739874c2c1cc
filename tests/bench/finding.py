"""The picker and text search over 1,000 sessions, one of them 100 MB, against an empty store."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.logs import write_session
from bench.stage import await_echo
from kit.sessions import MODEL, TILLER
from kit.terminal import Terminal

RUNS = 7


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()

        def env(name):
            return {"PATH": os.environ["PATH"], "HOME": folder, "TILLER_HOME": str(root / name)}

        os.environ["TILLER_HOME"] = str(root / "one")
        write_session(root, 5, "quokka")
        os.environ["TILLER_HOME"] = str(root / "many")
        write_session(root, 40_000, "wombat")
        for number in range(999):
            write_session(
                root / f"project{number % 20}", 5, "quokka" if number % 100 == 0 else "Done."
            )

        def screen(store, *args, shows=""):
            with Terminal([TILLER, "-m", MODEL, *args], env(store), root) as terminal:
                return await_echo(terminal, also=shows) - terminal.spawned_at

        def picker():
            with Terminal([TILLER, "-m", MODEL, "-r"], env("many"), root) as terminal:
                terminal.wait_for("Please explain part 1.")
                terminal.key("down")
                return terminal.wait_for("2 of 1,000") - terminal.spawned_at

        def cold_picker():
            shutil.rmtree(root / "many" / "cache", ignore_errors=True)
            return picker()

        def sessions(store, *query):
            began = time.monotonic()
            subprocess.run(
                [TILLER, "sessions", *query], env=env(store), check=True, capture_output=True
            )
            return time.monotonic() - began

        def compare(rows):
            times = {label: [] for label in rows}
            for _ in range(RUNS):
                for label, measure in rows.items():
                    times[label].append(measure() * 1000)
            base = statistics.median(next(iter(times.values())))
            for label, values in times.items():
                median = statistics.median(values)
                print(f"| {label} | {median:,.0f} ms | {median / base:.2f}x |")

        compare(
            {
                "Empty start, to echo": lambda: screen("empty"),
                "Picker, caches deleted": cold_picker,
                "Picker": picker,
            }
        )
        print(f"| First search, which builds the index | {sessions('many', 'quokka'):.1f} s | |")
        compare(
            {
                "`tiller sessions`, one session": lambda: sessions("one"),
                "Search that finds 10": lambda: sessions("many", "quokka"),
                "Search that finds the 100 MB one": lambda: sessions("many", "wombat"),
                "Search that finds all 1,000": lambda: sessions("many", "buffer"),
            }
        )


if __name__ == "__main__":
    main()
