import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.process import reaper
from engine.process.git import Git
from engine.process.lifeline import Lifeline
from engine.process.lines import LineSplitter
from engine.process.piped import Capture, PipedChild
from engine.snapshots import git


@given(st.lists(st.binary(max_size=4).map(lambda data: data + b"\n"[: len(data) % 2])))
def test_lines_do_not_depend_on_where_chunks_end(chunks):
    splitter = LineSplitter(limit=5)
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    assert lines == LineSplitter(limit=5).feed(b"".join(chunks))


def test_lines_lose_their_marks_and_a_long_one_is_skipped():
    lines = LineSplitter(limit=5).feed(b"\xef\xbb\xbfa\r\n\n123456\n12345\nrest")
    assert lines == [b"a", b"", None, b"12345"]


async def test_a_run_gives_output_and_status_and_leaves_nothing():
    output, errors = Capture(100), Capture(2)
    line = "echo $$; cat; echo oops >&2; sleep 600 & exit 3"
    assert await PipedChild(output, errors).run(("sh", "-c", line), input=b"heard") == 3
    session, heard = output.data.split()
    assert (heard, errors.data, errors.lost) == (b"heard", b"oo", 3)
    assert not reaper.members(int(session), True)


@pytest.mark.parametrize("uninstalled", [False, True])
async def test_a_closed_lifeline_stops_only_what_is_still_its_own(monkeypatch, uninstalled):
    if uninstalled:
        monkeypatch.setattr(reaper, "__file__", "/gone/reaper.py")
    lifeline, events = Lifeline(), ("started", "over", "free")
    children = [subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in events]
    for child, event in zip(children, events, strict=True):
        lifeline.tell("started", child.pid)
        lifeline.tell(event, child.pid)
    await lifeline.aclose()
    assert children[0].wait() < 0
    for spared in children[1:]:
        spared.send_signal(signal.SIGUSR1)
        assert spared.wait() == -signal.SIGUSR1


def test_a_projects_own_git_is_never_run(project, monkeypatch):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (fake := project / "git").write_text("#!/bin/sh\necho fake\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    assert git.ask(project / ".git", "version", top=project).startswith(b"git version")
    assert Git(project, os.environ).run("version").stdout.startswith(b"git version")


def test_the_snapshots_learner_stays_light():
    code = "import sys, engine.snapshots.learning; print({'asyncio', 'msgspec'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_child_that_left_its_session_is_found_even_as_it_starts_a_program():
    again = 'exec sh -c "$0" "$0"'
    environ = {"PATH": os.defpath, reaper.MARK: f"{os.getpid()}.0"}
    with subprocess.Popen(["sh", "-c", again, again], env=environ, start_new_session=True) as child:
        try:
            assert all(child.pid in reaper.members(0, False) for _ in range(100))
        finally:
            child.kill()
