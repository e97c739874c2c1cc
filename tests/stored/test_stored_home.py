"""A home folder as 0.1.0 left it, by `record.py`. Nothing under `0.1.0/` is ever edited."""

import hashlib
import json
import shutil
import tomllib
from itertools import takewhile
from pathlib import Path

import msgspec
import pytest

from engine.config.load import config_path, load_config
from engine.deleting import delete_session
from engine.log.listing import list_sessions, search_sessions
from engine.log.replay import Lineage
from engine.prompt.history import History
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from kit.screens import chatting
from kit.sessions import last_text, texts
from kit.steps import ToolCall

STORED = Path(__file__).parent / "0.1.0"
NAMES = sorted(path.stem for path in STORED.glob("shown/*.json"))
OLD_PROJECT, OLD_URL = Path("/tmp/stored-home/project"), "http://127.0.0.1:8765/v1"


def trust_digest(project):
    """0.1.0's digest covers absolute paths, so a project that moves needs it made again."""
    whole = hashlib.sha256()
    for name in (".claude/commands/review.md", ".tiller/config.toml"):
        content = hashlib.sha256((STORED / "project" / name).read_bytes()).digest()
        whole.update(bytes(project / name) + b"\0" + content)
    return whole.hexdigest()


def moved(path, project):
    text = path.read_text("utf-8").replace(str(OLD_PROJECT), str(project))
    return text.replace(trust_digest(OLD_PROJECT), trust_digest(project))


@pytest.fixture
def upgrade(home, project, serve):
    """Puts the stored files in place, and returns the server that their config names."""

    def install(script=()):
        server = serve(script)
        shutil.copytree(STORED / "project", project, dirs_exist_ok=True)
        shutil.copytree(STORED / "home", home, dirs_exist_ok=True)
        for path in filter(Path.is_file, home.rglob("*")):
            path.write_text(moved(path, project).replace(OLD_URL, server.url), "utf-8")
        return server

    return install


@pytest.fixture
def resume(upgrade, chat):
    return lambda name, script=(): chat(upgrade(script), resume=name, model=None, base_url=None)


def narrowed(new, old):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: narrowed(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [narrowed(*pair) for pair in zip(new, old, strict=True)]
    return new


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def said(request):
    return [text for _, text in texts(request)]


@pytest.mark.parametrize("name", NAMES)
async def test_a_session_shows_all_that_it_did(resume, project, home, name):
    session = await resume(name)
    snapshot = session.snapshot
    now = {
        "draft": snapshot.draft,
        "conversation": snapshot.conversation,
        "prompts": snapshot.pending_prompts,
        "transcript": [entry.payload for entry in snapshot.display_tail.entries],
        "messages": (await session.query(q.MessagesQuery()))[1:],
    }
    then = json.loads(moved(STORED / f"shown/{name}.json", project))
    then["conversation"]["view"]["api_retries"] = 10  # none chose it, and the default has risen
    assert narrowed(as_json(now), then) == then
    assert not [each for each in session.all(ev.SystemNotice) if each.level != "info"]
    assert not session.requests
    await session.end()
    for log in STORED.glob("home/sessions/*.jsonl"):
        assert (home / "sessions" / log.name).read_text("utf-8").startswith(moved(log, project))


def test_the_sessions_are_listed_and_found(upgrade, project):
    upgrade()
    assert sorted(row.name for row in list_sessions(project)) == NAMES != []
    assert [row.name for row in search_sessions("scout")] == ["subagent"]


@pytest.mark.parametrize(
    ("name", "history"),
    [
        ("interrupted", ["Go", "Half a reply"]),
        ("outside", ["plum", "The build passed", "Seen."]),
        ("fork", ["The build passed", "Seen.", "Another way", "Forked."]),
        ("subagent", ["Send a scout", "Nothing here.", "It found nothing."]),
        ("running", ["Run it", "unknown"]),
        ("compacted", ["One", "The summary."]),
    ],
)
async def test_a_conversation_goes_on(resume, project, name, history):
    session = await resume(name, ["Onwards."])
    await session.say("Next")
    [request] = session.requests
    assert all(map(request.mentions, history)) and not request.mentions("Old Old")
    assert last_text(request).endswith("Next") and session.items[-1].text == "Onwards."
    assert (project / "ran").read_text() == "once\n"


@pytest.mark.parametrize(("answer", "runs"), [("y", True), ("n: not now", False)])
async def test_an_open_ask_is_answered(resume, project, answer, runs):
    session = await resume("ask", ["Done."])
    await session.do(c.Answer(session.snapshot.pending_prompts[0].id, answer))
    assert (project / "asked").exists() == runs != session.requests[0].mentions("not now")


@pytest.mark.parametrize(
    ("name", "answer", "told"), [("question", "Blue", "Blue"), ("plan", "Approve", "approved")]
)
async def test_an_open_question_or_plan_is_answered(resume, name, answer, told):
    session = await resume(name, ["Done."])
    await session.do(c.Answer(session.snapshot.pending_prompts[0].id, answer))
    news = takewhile(lambda each: each[0] != "assistant", reversed(texts(session.requests[0])))
    assert any(told in text for _, text in news)
    assert session.all(ev.ConversationChanged)[-1].digest.view.mode == "ask"


async def test_a_half_written_reply_goes_on_to_its_steer_and_follow_up(resume):
    session = await resume("half", ["Rest.", "Later."])
    await session.do(c.Continue())
    history = said(session.requests[1])
    assert history[:2] + history[-3:] == ["Go", "Half a reply", "A steer", "Rest.", "A follow-up"]


async def test_a_subagents_transcript_opens(resume):
    session = await resume("subagent")
    [log] = (path for path in STORED.glob("home/sessions/*") if "a subagent" in path.read_text())
    assert "Nothing here." in str(await session.query(q.ChildTranscriptQuery(log.stem)))


async def test_a_loop_goes_on_in_its_iteration_with_its_guidance(resume):
    session = await resume("loop", ["Nearly.", "ALL_DONE"])
    session.send(c.ContinueLoop())
    loop = (await session.next(ev.LoopOver)).loop
    assert loop.outcome.exit_status == 0 and len(loop.iterations) == 3
    going_on, following = session.requests
    assert going_on.mentions("Write a page") and following.mentions("Mind the title")
    first = Lineage(loop.iterations[0].session_id).replay().history.items
    assert [item.synthetic for item in first if getattr(item, "typed", False)] == ["iteration"]


def test_every_key_of_the_config_keeps_its_value():
    path = STORED / "home/config.toml"
    written = tomllib.loads(path.read_text())
    shutil.copy(path, config_path())
    assert narrowed(as_json(load_config()), written) == written


async def test_the_config_the_key_saved_rules_and_trust_apply_to_a_new_session(resume, project):
    (project / "doomed").touch()
    commands = ("mkdir saved", "touch trusted", "rm doomed")
    calls = [ToolCall("bash", {"command": command}) for command in commands]
    session = await resume(None, [[*calls, ToolCall("glob", {"pattern": "*"})], "Done."])
    await session.say("Go")
    assert not session.all(ev.PromptRaised)
    assert all((project / name).exists() for name in ("saved", "trusted", "doomed", "hooked"))
    request = session.requests[0]
    assert (request.body["model"], request.body["top_k"]) == ("large", 20)
    assert request.headers["authorization"] == "Bearer stored-key-0123"


async def test_the_screen_has_the_chosen_theme_and_the_prompt_history(upgrade, project):
    async with chatting(project, upgrade(), model=None) as chat:
        assert "#ff9e64" in await chat.picture()
        await chat.press("up", "up")
        await chat.until(lambda: chat.draft == "Two lines,\nwith ü and 日本語")


def test_deleting_its_sessions_empties_the_prompt_history(upgrade, home):
    upgrade()
    assert History().entries()
    for row in list_sessions():
        delete_session(row.id)
    assert [text for text in History().entries() if not text.startswith("/")] == []
    assert list((home / "sessions").iterdir()) == []
