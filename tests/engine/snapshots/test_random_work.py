"""Seeded mixtures of two sessions' work, the user's own, kills and rewinds."""

import asyncio
import os
import random
import signal
from itertools import count
from pathlib import Path

import pytest

from engine.log.files import new_id
from engine.paths import PYTHON
from engine.snapshots import coverage
from kit.folders import COMMIT, PACK, contents

SEEDS = range(int(os.environ.get("SNAPSHOT_SEEDS", "6")))
STEPS = 24
NAMES = ["a", "b", "d/a", "d/c", "d/e/f", ".env", "x.log", "big.log", "out/o", "../far"]
FOLDERS = ["d", "d/e", "g", "out"]
LARGE = coverage.LARGEST_IGNORED + 1
# Does some work in a process of its own, and is killed at the given write or at the end.
VICTIM = """
import asyncio, os, sys
from pathlib import Path
from engine.snapshots import restoring
sys.path.append(sys.argv.pop())
from kit.folders import Recorder

def kill():
    os.kill(os.getpid(), 9)

async def main(id, script, writes):
    victim, write, left = Recorder(Path.cwd()), restoring.write_file, iter(range(int(writes)))
    restoring.write_file = lambda *a, **k: kill() if next(left, None) is None else write(*a, **k)
    if not script:
        await victim.history.restore(id)
        kill()
    async with victim.recording(id):
        victim.sh(script)
        kill()

asyncio.run(main(*sys.argv[1:]))
"""


async def killed(root, id, script="", writes=0):
    argv = (*PYTHON, "-c", VICTIM, id, script, str(writes), Path(__file__).parents[2])
    process = await asyncio.create_subprocess_exec(*argv, cwd=root)
    assert await process.wait() == -signal.SIGKILL


def on_disk(project):
    """Every file's text is its own, so this tells what exists anywhere."""
    return {found[0] for found in contents(project.parent).values() if found[0] is not True}


class Work:
    def __init__(self, seed):
        self.random, self.numbers, self.users = random.Random(seed), count(), set()

    def write(self, name, *, by_user=False):
        text, size = f"text {next(self.numbers)}", LARGE if name == "big.log" else 20
        if by_user:
            self.users.add(text.encode().ljust(size, b"\0"))
        script = f"mkdir -p $(dirname {name}); printf '{text}' > {name}; truncate -s {size} {name}"
        return script + f"; touch -d '{next(self.numbers)} minutes ago' {name}" * by_user

    def script(self, *, by_user=False):
        """With the files that it names."""
        one, other = self.random.sample(NAMES, 2)
        folder, elsewhere = self.random.sample(FOLDERS, 2)
        script, *named = self.random.choice(
            [
                (self.write(one, by_user=by_user), one),
                (self.write(other, by_user=by_user), other),
                (f"mv {one} {other}", one, other),
                (f"cp {one} {other} && rm {one}", one, other),
                (f"rm {one}", one),
                (f"chmod 600 {one}", one),
                (f"rm -r {folder}", folder),
                (f"mv -T {folder} {elsewhere}", folder, elsewhere),
            ]
        )
        # Nothing could tell that a fresh copy's original is gone, if out of view and unnamed.
        names = script.startswith("cp") or self.random.random() < 0.5
        return f"({script}) 2>/dev/null || true", named if names else []


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_rewind_loses_what_the_user_had(recorder, project, seed):
    work, sessions = Work(seed), [recorder(project), recorder(project)]
    made, pick = {each: [] for each in sessions}, work.random
    sh, brought_back = sessions[0].sh, {}
    sh("printf '.env\\n*.log\\nout/\\n' > .gitignore")
    sh("; ".join(work.write(name, by_user=True) for name in NAMES))
    if seed % 2:
        sh(f"git init -q; {COMMIT}; {PACK}")

    async def rewind(session):
        changes, id = made[session], new_id()
        before, existed = contents(project.parent), on_disk(project)
        overwrite = pick.random() < 0.3
        chosen = changes[pick.randrange(len(changes)) :]
        await session.history.prepare(id, chosen, overwrite=overwrite)
        if pick.random() < 0.2:
            await killed(project, id, writes=pick.randrange(3))
        await session.history.restore(id)
        changes.append((id, None))
        after = on_disk(project)
        brought_back[id] = after - existed
        # Going back past a rewind takes away again what that had brought back.
        again = set().union(*(brought_back.get(each, ()) for each, _ in chosen))
        assert overwrite or (existed & work.users) - again <= after
        changes.append(await session.undo((id, None)))
        brought_back[changes[-1][0]] = existed - after
        assert existed <= after | on_disk(project)
        assert contents(project.parent) == before
        if pick.random() < 0.6:
            changes.append(await session.undo(changes[-1]))
            brought_back[changes[-1][0]] = after - existed
            assert on_disk(project) == after

    for _ in range(STEPS):
        session, roll = pick.choice([*sessions, sessions[0]]), pick.random()
        if roll < 0.2:
            sh(work.script(by_user=True)[0])
        elif roll < 0.25:
            await killed(project, id := new_id(), work.script()[0])
            made[session].append((id, None))
        elif roll < 0.35:
            name = pick.choice(NAMES)
            script = f"({work.write(name)}) 2>/dev/null || true"
            made[session].append(await session.edit(script, name))
        elif roll < 0.75 or not made[session]:
            script, named = work.script()
            made[session].append(await session.command(script, *named))
        else:
            await rewind(session)
