"""Sessions past their limits."""

import subprocess

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from kit.sessions import MODEL, TILLER, summarising, texts, until
from kit.sizes import many_files, past, sparse
from kit.steps import HttpError, Stall, ToolCall


async def test_a_message_or_a_name_that_is_too_long_is_refused(chat):
    session = await chat([])
    await session.settle(c.Submit("x" * 10_000_001), *(c.Rename("x" * n) for n in past(64)))
    message, *names = (each.reason for each in session.all(ev.Refusal))
    assert "over 10,000,000 characters" in message and not session.items
    assert names == ["A name has 1 to 64 characters."] * 2


def test_endless_piped_input_is_refused(project, serve):
    server = serve([])
    command = [TILLER, "-m", MODEL, "--base-url", server.url, "-p", "Hello"]
    with sparse(project / "input", 10**9).open() as piped:
        done = subprocess.run(command, cwd=project, stdin=piped, capture_output=True, text=True)
    assert done.returncode == 2 and "over 10,000,000 characters" in done.stderr
    assert not server.requests


async def test_a_prompt_past_the_queue_is_handed_back_whole(chat):
    session, long = await chat([[Stall(60)]]), "x" * 100_000
    await session.settle(*(c.Prompt(f"p{n}") for n in range(65)), c.Prompt(long))
    assert [each.text for each in session.state.queue] == [f"p{n}" for n in range(1, 65)]
    assert [each.text for each in session.all(ev.Refusal)] == [long]


async def test_a_reply_gets_three_compactions(chat):
    session = await chat(lambda _: "word " * 200)
    for number in range(30):
        await session.say(f"message {number}")
    too_long = [HttpError(400, "prompt is too long")]
    session.server.script = lambda request: "Summary." if summarising(request) else too_long
    await session.say("more")
    assert len(session.all(ev.CompactionStarted)) == 3
    assert "Compacting cannot make it fit" in session.all(stream.Failed)[0].message


async def test_calls_beyond_ten_wait(chat):
    session = await chat([[ToolCall("read", {"path": "."}) for _ in range(25)], "Done."])
    running, actor = [], session.actor
    actor.on_commit.append(
        lambda: running.append(len(t.calls) if (t := actor.session.running.turn) else 0)
    )
    await session.say("go")
    assert max(running) == 10
    assert texts(session.requests[1])[2:] == [("tool", "(empty folder)")] * 25


async def test_an_eleventh_subagent_is_refused(chat):
    def script(request):
        starts = [ToolCall("subagent_start", {"task": f"Task {n}"}) for n in range(11)]
        is_first = len(texts(request)) == 1 and not request.mentions("You are a subagent")
        return starts if is_first else [Stall(60)]

    session = await chat(script)
    session.send(c.Submit("go"))
    await until(lambda: any(r.mentions("10 subagents are running") for r in session.requests))
    assert len(session.actor.session.running.children) == 10


@pytest.fixture
def repository(project):
    commit = "git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
    subprocess.run(["sh", "-ec", commit], cwd=project, check=True)


async def test_a_huge_diff_is_cut(chat, project, repository):
    (project / "a").write_text("a line\n" * (2_000_001 // 7))
    text = (await (await chat([])).run("diff"))["text"]
    assert len(text) < 2_000_100 and text.endswith("The rest is not shown\n")


async def test_a_file_too_large_to_compare_is_named(chat, project, repository):
    (project / "a").write_bytes(b"a" * 5_000_001)
    assert "over 5 MB" in (await (await chat([])).run("diff"))["text"]


async def test_files_beyond_the_limit_are_counted(chat, project, repository, monkeypatch):
    monkeypatch.setattr("engine.changes.listing.MAX_FILES", 200)
    many_files(project, 201)
    text = (await (await chat([])).run("diff"))["text"]
    assert text.count("new file mode") == 200 and "first 200 of 201 files" in text


async def test_a_first_message_that_overflows_the_window_returns_to_the_prompt(chat):
    too_long = [HttpError(400, "This model's maximum context length is 8000 tokens.")]
    session = await chat(lambda request: too_long if len(request.raw) > 100_000 else "Fine.")
    await session.say(huge := "many words " * 80_000)
    assert "That message was not sent" in session.all(stream.Failed)[0].message
    assert session.all(ev.Dequeued)[0].text == huge
    await session.say("short")
    assert texts(session.requests[-1])[-1] == ("user", "short")
    assert session.all(stream.Done) == [stream.Done("Fine.")]
