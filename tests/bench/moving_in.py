"""Give Claude Code and Tiller the same folders and scripted model, and compare what happens.

It fails on a difference that `MEANT` does not list. Nothing is timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.isolation import isolate
from kit.claude_cases import CASES, MEANT
from kit.claude_folders import MODEL, RECORD, Folder, differences
from kit.fake_model import FakeModel
from kit.sessions import TILLER


def _find_claude():
    path = os.pathsep.join([os.environ.get("PEERS_BIN", ""), os.environ["PATH"]])
    if not (found := shutil.which("claude", path=path)):
        sys.exit("There is no `claude` on PEERS_BIN or PATH. Install @anthropic-ai/claude-code.")
    return os.path.abspath(found)


def _observe(case, top, claude, for_tiller):
    folder = Folder(case, top, for_tiller)
    trusted = {"projects": {str(folder.project): {"hasTrustDialogAccepted": True}}}
    (folder.home / ".claude.json").write_text(json.dumps(trusted))
    with FakeModel(folder.script) as model, open(top / "output", "w") as output:
        environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder.home),
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": "not-a-key",
            "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",  # or its requests would not list the servers' tools
        }

        def run(*argv, check=False):
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            subprocess.run(
                argv, cwd=folder.project, env=environ, timeout=180, check=check, **streams
            )

        for words in case.prepare:
            run(claude, *(folder.locate(w) if w.startswith("~/") else w for w in words), check=True)
        if for_tiller:
            run(TILLER, *folder.tillers_arguments(model.url))
        else:
            rules = [f"--allowedTools={rule}" for rule in case.allow]
            run(claude, "-p", case.prompt, "--model", MODEL, "--permission-mode=default", *rules)
    (top / "requests.json").write_text(json.dumps([r.body for r in model.requests], indent=1))
    if problems := [problem for request in model.requests for problem in request.problems]:
        sys.exit(f"The scripted model refused a request: {problems[0]}")
    return folder.outcome(model.requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="parts of their names; by default, all")
    parser.add_argument("--keep", type=Path, help="leave the folders and requests in this new one")
    parser.add_argument("--record", action="store_true", help="save Claude Code's side for tests")
    flags = parser.parse_args()
    isolate()
    claude, unexpected = _find_claude(), 0
    names = [n for n in CASES if not flags.cases or any(part in n for part in flags.cases)]
    recorded = json.loads(RECORD.read_text())
    print("| Folder | Facts in common | Only Claude Code | Only Tiller |\n|---|--:|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            top = (flags.keep or Path(scratch)).resolve() / "-".join(name.replace("'", "").split())
            theirs = recorded[name] = _observe(CASES[name], top / "claude", claude, False)
            ours = _observe(CASES[name], top / "tiller", claude, True)
            found = differences(theirs, ours)
            unexpected += (wrong := found != MEANT.get(name, ([], [])))
            cells = (
                name + " (UNEXPECTED)" * wrong,
                len({*theirs} & {*ours}),
                *map("; ".join, found),
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    if flags.record:
        kept = {name: recorded[name] for name in CASES if name in recorded}
        RECORD.write_text(json.dumps(kept, indent=1, ensure_ascii=False) + "\n")
    sys.exit(f"{unexpected} of {len(names)} differ unexpectedly." if unexpected else 0)


if __name__ == "__main__":
    main()
