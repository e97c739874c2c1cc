import asyncio
import re
import subprocess
import sys
from contextlib import closing

import pytest
from textual import events

from engine.config.choices import load_choices
from engine.log import files
from engine.log.store import SessionLog
from engine.protocol.views import Progress, Report
from kit.other_agents import install
from kit.screens import NARROW, chatting, pin_surroundings
from kit.steps import HttpError, Stall, Text, ToolCall
from tui.options import Opening

TOUCH = ToolCall("bash", {"command": "touch made"})
OPTIONS = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)


def last_message(server):
    return server.requests[-1].body["messages"][-1]["content"]


async def test_a_permission_ask_takes_no_key_from_someone_who_is_typing(
    serve, project, monkeypatch
):
    now = [1000.0]  # held still, so that a slow machine cannot make a pause
    monkeypatch.setattr("tui.app.dialogs.queue.monotonic", lambda: now[0])
    server = serve([[TOUCH], "Done."])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        await chat.see("Deny")
        for key in [*"yes and also", "enter", *"and not"]:
            now[0] += 0.4
            await chat.press(key)
        await chat.until(lambda: chat.app.session.conversation.queue)
        assert chat.app.session.conversation.queue[0].text == "yes and also"
        assert not (project / "made").exists()
        now[0] += 0.5
        await chat.press("y")
        await chat.see("Done.")
        assert (project / "made").exists()
        assert chat.draft == "and not"
        assert not re.search(r"(?i)\b(allow|approve|deny)\b", chat.text)


async def test_typing_again_after_a_pause_goes_to_the_draft(serve, project):
    async with chatting(project, serve([[TOUCH], "Done."])) as chat:
        await chat.send("Go")
        await chat.dialog("Deny")
        await chat.press(*"why not")
        assert chat.draft == "why not"
        await chat.dialog("Deny")
        await chat.press("enter")
        await chat.until(lambda: chat.app.session.conversation.queue)
        assert not (project / "made").exists()


async def test_asks_come_in_turn_and_a_reason_reaches_the_model(serve, project):
    server = serve([[TOUCH, ToolCall("bash", {"command": "mkdir other"})], "Understood."])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        await chat.dialog("Always allow bash(touch")
        await chat.press("a")
        await chat.dialog("Always allow bash(mkdir")
        await chat.press("tab", *"use srx", "backspace", "c", "enter")
        await chat.see("Understood.")
        assert [path.name for path in project.iterdir()] == ["made"]
        assert "use src" in last_message(server)


async def test_escape_in_a_permission_ask_cancels_the_turn(serve, project):
    server = serve([[TOUCH]])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        await chat.dialog("Deny")
        await chat.press("escape")
        await chat.see("Interrupted")
        assert len(server.requests) == 1
        assert not (project / "made").exists()


async def test_a_long_command_can_be_read_to_its_end_on_a_small_screen(serve, project):
    command = "\n".join(f"touch file{number}" for number in range(9)) + "\nrm hidden"
    call = ToolCall("bash", {"command": command})
    async with chatting(project, serve([[call]]), size=NARROW) as chat:
        await chat.send("Go")
        await chat.dialog("PgDn shows more")
        await chat.see("Deny")
        await chat.press(*["pagedown"] * 10)
        await chat.see("  rm hidden  ")


@pytest.mark.parametrize(
    ("multi", "keys", "answer"),
    [
        (False, ["2"], "Green"),
        (False, ["tab", *"Teal", "enter"], "Teal"),
        (True, ["3", "1", "enter"], "Red, Blue"),
    ],
)
async def test_answers_to_a_question(serve, project, multi, keys, answer):
    question = {"header": "Colour", "prompt": "Which?", "options": OPTIONS, "multi": multi}
    server = serve([[ToolCall("ask_user", question)], "Thanks."])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        await chat.dialog("Type another answer")
        await chat.press(*keys)
        await chat.see("Thanks.")
        assert last_message(server) == answer


async def test_approving_a_plan_starts_the_work(serve, project):
    async with chatting(project, serve(["1. Do it.", "Started."])) as chat:
        await chat.send("/plan Tidy up")
        await chat.dialog("Approve")
        await chat.see("Approve and start in ask mode")
        await chat.press("m")
        await chat.see("Approve and start in edit mode")
        await chat.press("y")
        await chat.see("Started.", "edit mode")


async def test_square_brackets_are_never_markup(serve, project):
    odd = "[/tmp] [a=1,b=2] [b"
    todos = {"todos": [{"content": f"todo {odd}", "status": "completed"}]}
    question = {"header": odd, "prompt": f"asks {odd}", "options": [{"label": odd}, *OPTIONS]}
    script = [
        [Text(f"reply {odd}"), ToolCall("todo_write", todos)],
        [ToolCall("bash", {"command": f"touch '{odd}'"})],
        [ToolCall("write", {"path": "[b]x[a=1].txt", "content": odd})],
        [ToolCall("ask_user", question)],
        [HttpError(400, f"error {odd}")],
    ]
    async with chatting(project, serve(script), size=(100, 60)) as chat:
        await chat.send(f"prompt {odd}")
        for shown, key in ((f"touch '{odd}'", "n"), ("[b]x[a=1].txt", "y"), (f"asks {odd}", "1")):
            await chat.dialog(shown)
            await chat.press(key)
        await chat.press("ctrl+t")
        await chat.see(*(f"{kind} {odd}" for kind in ("prompt", "reply", "todo", "error")))
        await chat.idle()
        await chat.send(f"/rename title {odd}")
        await chat.send("/new")
        await chat.gone(odd)
        await chat.send("/resume")
        await chat.dialog(f"title {odd}")


async def test_a_fault_in_a_widget_is_reported_and_the_widget_lives_on(serve, project, home):
    server = serve([[Text("Before. "), Stall(0.2), Text("After.")]])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        chat.app.ui.transcript.post_message(events.Callback(lambda: 1 / 0))
        await chat.see("ZeroDivisionError", "After.")
        alive = asyncio.Event()
        chat.app.ui.transcript.post_message(events.Callback(alive.set))
        await chat.until(alive.is_set)
        assert "ZeroDivisionError" in (home / "errors.log").read_text()
        chat.app.ui.tasks.faults.clear()


async def test_first_run_sends_the_prompt_once_there_is_a_model(serve, project):
    server = serve(["Hello back."])
    async with chatting(project, server, model=None, start=Opening("Hello")) as chat:
        await chat.dialog("Use a running server")
        await chat.press("3")
        await chat.dialog("running in llama.cpp")
        await chat.press("1")
        await chat.see("Hello back.", "/fake-model")


async def test_leaving_first_run_keeps_the_prompt(serve, project):
    async with chatting(project, serve([]), model=None, start=Opening("Hello")) as chat:
        await chat.dialog("Use a running server")
        await chat.press("escape")
        await chat.until(lambda: chat.draft == "Hello")


async def test_first_run_with_a_key(serve, project, monkeypatch):
    server = serve(["Hello back."])
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    async with chatting(project, server, model=None, start=Opening("Hello")) as chat:
        await chat.dialog("Paste an API key")
        await chat.press("2")
        await chat.dialog("anthropic")
        await chat.press("1")
        await chat.dialog("Enter saves")
        await chat.paste("sk-test-key")
        assert "sk-test" not in chat.text
        await chat.press("enter")
        await chat.see("anthropic/claude")
        assert chat.draft == "Hello"
        await chat.press("enter")
        await chat.see("Hello back.")
        assert "sk-test-key" in str(server.requests[0].headers)
        assert not chat.app.ui.dialogs.current


async def test_ctrl_c_clears_then_cancels(serve, project):
    async with chatting(project, serve([[Text("Working\n"), Stall(60)]])) as chat:
        await chat.send("Go")
        await chat.see("Working")
        await chat.press(*"draft", "ctrl+c")
        assert (chat.draft, chat.app.session.busy) == ("", True)
        await chat.press("left", "ctrl+c")
        await chat.see("Interrupted")


async def test_quick_presses_each_move_the_mode_on(serve, project):
    async with chatting(project, serve([])) as chat:
        await chat.press("shift+tab", "shift+tab")
        await chat.see("plan mode")


async def test_shell_lines_and_paths(serve, project):
    server = serve(["Seen."])
    async with chatting(project, server) as chat:
        await chat.ask("!echo open$((1+1))", "open2")
        await chat.ask("!!echo private$((1+1))", "private2")
        await chat.ask("/etc/hosts looks wrong", "Seen.")
        request = server.requests[0]
        assert request.mentions("open2") and request.mentions("/etc/hosts looks wrong")
        assert not request.mentions("private2")


async def test_commands_work_wait_or_are_refused_during_a_turn(serve, project):
    server = serve([[TOUCH], "First done.", "Reviewed."])
    async with chatting(project, server, size=(100, 50)) as chat:
        await chat.send("Go")
        await chat.see("Deny")
        await chat.send("/retry")
        await chat.see("/retry cannot run during a turn")
        await chat.send("/review")
        await chat.see("/review will run when this turn ends")
        await chat.send("/hlep")
        await chat.see("Did you mean /help?")
        await chat.dialog("Deny")
        await chat.press("y")
        await chat.see("First done.", "Reviewed.")


@pytest.mark.parametrize("name", ["status", "cost", "config", "permissions", "trace on", "keys"])
async def test_reports_appear_in_the_transcript(serve, project, name):
    async with chatting(project, serve([])) as chat:
        await chat.send(f"/{name}")
        await chat.gone("Tiller 1.0")
        assert "does not know" not in chat.text and "✗" not in chat.text


async def test_a_theme_is_previewed_live_and_kept_only_when_chosen(serve, project):
    async with chatting(project, serve([])) as chat:
        for last_key, kept in (("escape", "tiller-dark"), ("enter", "nord")):
            await chat.send("/theme")
            await chat.dialog("Theme")
            await chat.press(*"nord")
            await chat.until(lambda: chat.app.theme == "nord")
            await chat.press(last_key)
            await chat.until(lambda kept=kept: chat.app.theme == kept)
        await chat.see("The theme is now nord.")
        assert load_choices()["theme"] == "nord"


async def test_resume_finds_opens_and_deletes_sessions(serve, project, home):
    async with chatting(project, serve(["About walruses.", "About puffins."])) as chat:
        for prompt, reply in (("First topic", "walruses"), ("Second topic", "puffins")):
            await chat.ask(prompt, reply)
            await chat.send("/clear")
            await chat.gone(reply)
        await chat.send("/resume")
        await chat.dialog("1 of 2")
        await chat.press("ctrl+d", "n", "ctrl+d")
        await chat.see("Delete “Second topic”")
        await chat.press("y")
        await chat.gone("Second topic")
        await chat.press(*"walruses")
        await chat.see("1 of 1")
        await chat.press("enter")
        await chat.until(lambda: chat.app.session.conversation.title == "First topic")


async def test_resume_goes_on_with_another_agents_session_in_this_model_and_mode(serve, project):
    stored = install("pi", project)
    async with chatting(project, server := serve(["Going on."]), mode="edit") as chat:
        await chat.send("/resume")
        await chat.dialog("Fix the typo in app.py  pi")
        await chat.press("ctrl+d", "y")
        await chat.see("Tiller only reads it")
        await chat.press("enter")
        await chat.see("Imported from pi", "edit mode")
        await chat.ask("Go on", "Going on.")
        assert server.requests[-1].mentions("Nothing else.") and stored.exists()
        await chat.send("/clear")
        await chat.gone("Going on.")
        await chat.send("/resume")
        await chat.dialog("1 of 1")


async def test_a_session_in_use_can_be_forked(serve, project):
    server = serve(["Original reply."])
    async with chatting(project, server) as holder:
        await holder.ask("Hello", "Original reply.")
        held = holder.app.session.conversation.session_id
    with closing(SessionLog.open(held)):  # as by a script, which nobody can attach to
        async with chatting(project, server) as chat:
            await chat.send(f"/resume {held}")
            await chat.dialog("Continue in a fork")
            await chat.press("enter")
            await chat.see("Original reply.")
            assert chat.app.session.conversation.session_id != held


async def test_find_reaches_messages_that_were_not_loaded(serve, project):
    server = serve(["A needle.", "Hay.", "More hay.\n\n" * 60 + "The end."])
    async with chatting(project, server) as chat:
        for reply in ("A needle.", "Hay.", "The end."):
            await chat.ask("Go on", reply)
        session = chat.app.session.conversation.session_id
    async with chatting(project, server, resume=session, tail=2) as chat:
        assert chat.app.ui.transcript.earlier
        await chat.press("ctrl+f", *"needle")
        await chat.see("A needle.", "1 of 1")


async def test_a_click_answers_and_fork_says_what_it_did(serve, project):
    async with chatting(project, serve([[TOUCH], "Done."])) as chat:
        await chat.send("Go")
        await chat.dialog("Allow once")
        row = next(y for y, line in enumerate(chat.text.split("\n")) if "Allow once" in line)
        await chat.pilot.click(offset=(10, row))
        await chat.see("Done.")
        assert (project / "made").exists()
        await chat.idle()
        await chat.send("/branch")
        await chat.see("This is a fork.", "Done.")


async def test_download_progress_fits_a_narrow_screen(serve, project):
    async with chatting(project, serve([]), size=NARROW) as chat:
        chat.app.ui.activity.show_progress(Progress("Downloading a model with a long name", 1, 4))
        await chat.see("25% Downloading")


async def test_nothing_ticks_at_rest(serve, project):
    async with chatting(project, serve(["Hi."])) as chat:
        await chat.ask("Hello", "Hi.")
        assert not [timer for timer in chat.app.ui.activity._timers if timer._task]


def test_the_first_frame_imports_no_dialogs_or_commands():
    code = "import sys, tui.app.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"tui.app.dialogs.base", "tui.commands.table", "rapidfuzz", "markdown_it"} & {
        *loaded
    }


@pytest.mark.parametrize("command", ["review", "init"])
async def test_a_command_from_the_palette_leaves_the_draft_on_disk(serve, project, command):
    async with chatting(project, serve(["Looked."])) as chat:
        await chat.press(*"half a thought")
        stored = files.draft_path(chat.app.session.conversation.session_id)
        await chat.until(lambda: stored.exists() and stored.read_text() == "half a thought")
        await chat.press("ctrl+p")
        await chat.dialog("Commands")
        await chat.send(f"/{command}")
        await chat.see("Looked.")
        assert chat.draft == stored.read_text() == "half a thought"


async def test_mentions_attach_from_the_command_line_and_a_miss_is_named(serve, project):
    (project / "a.txt").write_text("the contents")
    server = serve(["One.", "Two."])
    async with chatting(project, server, start=Opening("Ask @alice about @a.txt")) as chat:
        await chat.see("One.")
        await chat.idle()
        assert server.requests[0].mentions("the contents") and "Nothing is" not in chat.text
        await chat.ask("And @src/b.py too", "Two.")
        await chat.see("Nothing is attached for @src/b.py")


async def test_a_report_shows_markup_as_text(serve, project):
    async with chatting(project, serve([])) as chat:
        odd = "*a* `b` <c> | [d](e)"
        chat.app.ui.show_report(Report(f"1 {odd}", [("k", f"2 {odd}")], ("K", "V"), f"3 {odd}"))
        await chat.see(*(f"{number} {odd}" for number in "123"))


async def test_enter_again_is_offered_and_steers_now(serve, project):
    slow = ToolCall("bash", {"command": "until [ -e go ]; do sleep 0.01; done"})
    server = serve([[slow, TOUCH], "Left alone."])
    async with chatting(project, server, mode="bypass") as chat:
        await chat.send("Go")
        await chat.see("touch made", "Ctrl+B")
        await chat.send("Not that file")
        await chat.see("Enter again")
        await chat.press("enter")
        await chat.see("Steer now", "You sent a message first", "Ctrl+B")
        (project / "go").touch()
        await chat.see("Left alone.")
    assert last_message(server) == "Not that file" and not (project / "made").exists()


async def test_a_reminder_is_shown_and_unfolds_into_its_words(serve, project):
    async with chatting(project, serve(["One.", "Two."])) as chat:
        await chat.ask("First", "One.")
        (project / "AGENTS.md").write_text("Use **tabs** in <b>files</b>.")
        await chat.ask("Second", "Two.")
        await chat.see("Tiller to the model: The instructions in")
        await chat.press("ctrl+o")
        await chat.see("Use **tabs** in <b>files</b>.")
