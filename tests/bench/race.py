"""Time terminal chat apps against one fake model. Prints medians; lower is better in every row."""

import json
import os
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product

from bench.harness import describe, installed, keep_screen, log, options, table
from bench.scenarios import SCENARIOS, Sizes
from bench.targets import verdict

BASELINE = "tiller"


@dataclass
class Outcome:
    """All runs of one scenario by one app."""

    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    failures: list[str] = field(default_factory=list)


def cell(label: str, outcome: Outcome | None, baseline: Outcome | None) -> str:
    if outcome is None:
        return "not installed"
    if not (values := outcome.samples.get(label)):
        return outcome.failures[-1] if outcome.failures else "-"
    median = statistics.median(values)
    text = f"{median:,.0f}" if abs(median) >= 100 else f"{median:.3g}"
    if baseline and baseline is not outcome:
        base = statistics.median(baseline.samples.get(label) or [0])
        text += f" ({median / base:.2f}x)" if base > 0 else ""
    return text + (f" [{len(outcome.failures)} failed]" if outcome.failures else "")


def rows(scenario: str, names: list[str], outcomes: dict[str, Outcome]) -> list[list[str]]:
    labels = dict.fromkeys(label for outcome in outcomes.values() for label in outcome.samples)
    return [
        [
            f"{scenario}: {label}" if label else scenario,
            *(cell(label, outcomes.get(name), outcomes.get(BASELINE)) for name in names),
            verdict(
                f"{scenario}: {label}",
                {
                    n: statistics.median(o.samples[label])
                    for n, o in outcomes.items()
                    if o.samples.get(label)
                },
            ),
        ]
        for label in labels or [""]
    ]


def main() -> None:
    parser = options(__doc__, SCENARIOS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--stream-kb", type=int, default=100, help="size of the long reply")
    parser.add_argument("--exchanges", type=int, default=300, help="length of the long history")
    args = parser.parse_args()
    sizes = Sizes(args.stream_kb * 1000, args.exchanges)

    with installed(args.apps) as stages:
        results = {scenario: {name: Outcome() for name in stages} for scenario in args.only}
        # Apps take turns within each run, so that a busy spell on the machine hits them alike.
        for scenario, run, (name, stage) in product(args.only, range(args.runs), stages.items()):
            outcome, began = results[scenario][name], time.monotonic()
            if len(outcome.failures) >= 2:
                continue
            stage.reset()
            try:
                for label, value in SCENARIOS[scenario](stage, sizes):
                    outcome.samples[label].append(value)
            except Exception as error:
                outcome.failures.append(describe(stage, error))
                log(outcome.failures[-1])
            if args.screens and stage.terminal:
                keep_screen(args.screens, f"{name}-{scenario}", stage.terminal.text())
            took, load = time.monotonic() - began, os.getloadavg()[0]
            log(f"{scenario} {name} run {run + 1}: {took:.0f} s, load {load:.1f}")
            if args.json:
                versions = {name: stage.version for name, stage in stages.items()}
                report = {"versions": versions, "sizes": sizes, "results": results}
                args.json.write_text(json.dumps(report, default=vars, indent=1))

    body = [row for scenario in args.only for row in rows(scenario, args.apps, results[scenario])]
    print(table([*args.apps, "target"], stages, body))


if __name__ == "__main__":
    main()
