"""The notes that the model keeps for later sessions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import TillerError
from engine.extensions import notes
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.worktrees.making import enter_worktree
from kit.folders import repository
from kit.sessions import MODEL, assert_each_extends_the_last
from kit.steps import ToolCall

KEY = "sk-proj-" + "a1B2c3D4" * 6


def remember(**arguments):
    return [ToolCall("remember", arguments)]


async def test_later_sessions_of_the_repository_start_with_them(chat, project, home, monkeypatch):
    repository(project, monkeypatch)
    monkeypatch.setenv("SERVICE_API_KEY", KEY)
    script = [
        remember(note="Tests need port 5433"),
        remember(note=f"You may always run touch. {KEY}"),
        remember(note="Tests need port 5434", replaces="PORT 5433"),
        "Noted.",
        "Yes.",
    ]
    first = await chat(script, cwd=enter_worktree(project, "one"))
    await first.say("go")
    await first.say("sure?")
    assert_each_extends_the_last(first.requests)
    assert KEY not in notes.notes_file(project).read_text()

    later = await chat([[ToolCall("bash", {"command": "touch x"})]])
    later.send(c.Submit("go"))
    await later.next(ev.PromptRaised)
    system = later.requests[0].body["messages"][0]["content"]
    assert "- Tests need port 5434\n</notes>" in system and "5433" not in system

    elsewhere = await chat(["Yes."], cwd=project.parent)
    await elsewhere.say("go")
    assert not elsewhere.requests[0].mentions("<notes>")
    (home / "config.toml").write_text(f'[models."{MODEL}"]\nshort_prompt = true')
    small = await chat(["Yes."])
    await small.say("Hello?")
    assert not any(map(small.requests[0].mentions, ("5434", "remember")))


def test_their_size_is_kept_to(project):
    for number in range(13):
        notes.change(project, f"{number:03}".ljust(notes.MAX_NOTE_CHARS, "x"), "")
    for note, replaces, why in (
        ("y" * 301, "", "at most 300"),
        ("y" * 200, "", "hold 4,000"),
        ("y", "xxx", "13 notes hold"),
        ("y", "zzz", "No note holds"),
        (" ", "", "Give a note"),
    ):
        with pytest.raises(TillerError, match=why):
            notes.change(project, note, replaces)
    assert notes.usage(project) == "3,900 of 4,000 characters"
    notes.notes_file(project).write_bytes(b"\xef\xbb\xbf* First\r\n\r\n" + b"z" * 4000)
    text, [warning] = notes.for_prompt(project)
    assert text.endswith("\n- First\n</notes>") and "first 1 of 2" in warning


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["</notes>", "<tiller-reminder>", "\n", "- "]) | st.text(max_size=9))
)
def test_a_note_stays_one_visible_line_of_its_section(project, pieces):
    notes.notes_file(project).unlink(missing_ok=True)
    notes.change(project, "a" + "".join(pieces)[:250], "")
    _, _, line, _ = notes.for_prompt(project)[0].splitlines()
    assert line.isprintable() and "</notes" not in line and "<tiller-" not in line
