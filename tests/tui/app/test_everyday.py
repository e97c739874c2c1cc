"""Tool rows, todos, help, reports and finding things, on the real tools."""

import pytest

from engine.prompt import mentions
from engine.protocol.items import UserItem
from kit.screens import chatting, pin_surroundings
from kit.steps import Stall, Text, ToolCall
from kit.transcripts import Host, call, page, result, said
from tui.commands.menus import named
from tui.composer.buffer import Buffer
from tui.composer.files import FileIndex
from tui.composer.readline import edit
from tui.plaintext import describe_call, retry_note
from tui.results import output_of

SMALL = (80, 24)


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)


async def test_reads_and_searches_fold_into_a_row_that_opens(serve, project, snapshot):
    (project / "a.py").write_text("".join(f"x{n} = {n}\n" for n in range(60)))
    (project / "b.py").write_text("x1 = 0\n")
    script = [
        [ToolCall("read", {"path": "a.py", "limit": 25}), ToolCall("glob", {"pattern": "*.py"})],
        [ToolCall("read", {"path": "a.py", "offset": 26}), ToolCall("read", {"path": "b.py"})],
        [ToolCall("grep", {"pattern": "x1 ", "context": 1}), ToolCall("grep", {"pattern": "zz"})],
        [ToolCall("read", {"path": "gone.py"})],
        "Seen.",
    ]
    async with chatting(project, serve(script), size=SMALL) as chat:
        await chat.ask("Look around", "Seen.")
        await chat.see("▸ Read 2 files, searched 3 times · a.py, b.py", "Read gone.py · failed")
        assert "Find files" not in chat.text
        row = next(n for n, text in enumerate(chat.text.split("\n")) if "▸ Read" in text)
        await chat.pilot.click(offset=(5, row))
        await chat.see("a.py · lines 1-25 of 60", "a.py · lines 26-60 of 60", "b.py · 1 line ")
        await chat.see("Find files *.py · 2 files", "x1 · 2 lines", "zz · nothing found")
        await chat.matches(snapshot)


async def test_a_run_is_one_row_across_pages_and_find_opens_it():
    reads = [(said(call(n, "read", path=f"{n}.py")), result(n, f"1\tin_{n}")) for n in "abc"]
    log = [each for pair in reads for each in pair]
    app = Host(*log[3:], start=3)
    async with app.run_test():
        app.transcript.prepend(page(*log[:3]))
        assert app.text().strip() == "▸ Read 3 files · a.py, b.py, c.py"
        assert app.transcript.find("in_b") == (1, 1)
        assert "in_b" in app.text() and "Read a.py" not in app.text()


@pytest.mark.parametrize(
    ("name", "input", "words"),
    [
        ("shell_send", {"session_id": 2, "input": "y\n"}, "Type into shell 2 y"),
        ("shell_send", {"session_id": 2, "input": "\x03"}, "Type into shell 2 Ctrl+C"),
        ("shell_send", {"session_id": 2, "timeout_ms": 5}, "Wait for job 2"),
        ("subagent_collect", {"handle_id": "50da"}, "Wait for a subagent"),
        ("todo_write", {"todos": [{"status": "completed"}, {}]}, "Todos 1 of 2 done"),
        ("grep", {"pattern": "x", "path": ".", "glob": "*.py"}, "Search x in *.py"),
        ("mcp__t__list", {"is_open": True, "ids": [1, 2]}, "t: list is open: yes, ids: (1, 2)"),
        ("tool_call", {"name": "mcp__t__get", "arguments": {"url": "u"}}, "t: get u"),
    ],
)
def test_calls_are_words(name, input, words):
    assert describe_call(name, input) == words


def test_results_and_retries_are_words():
    assert output_of("subagent_start", "handle_id: 50da") == ""
    assert output_of("subagent", "[done; handle_id: 50da]\nFound it.") == "Found it."
    assert output_of("shell_send", ">>> \n[session_id 2: active]") == ">>> \n"
    assert output_of("shell_send", "[session_id 2: exited(3)]") == "[exit status 3]"
    assert output_of("bash", "The user denied this call: use make") == "use make"
    assert retry_note(1, 3, 0.4, "Busy (HTTP 529)") == "Busy (HTTP 529). Retry 1 of 3 in 1s."


async def test_finished_todos_leave_and_can_be_recalled(serve, project):
    todos = [{"content": "Fix the parser", "status": "completed"}]
    async with chatting(
        project, serve([[ToolCall("todo_write", {"todos": todos})], "Ok."])
    ) as chat:
        await chat.ask("Go", "Ok.")
        assert "Todos 1 of 1 done" in chat.text and "Fix the parser" not in chat.text
        await chat.press("ctrl+t")
        await chat.see("✓ Fix the parser")


async def test_help_opens_at_its_top_and_esc_closes_only_that(serve, project):
    async with chatting(project, serve([[Text("Working\n"), Stall(60)]]), size=SMALL) as chat:
        await chat.send("Go")
        await chat.see("Working")
        await chat.press("?")
        await chat.dialog("Enter sends")
        assert "/model" in chat.text and "/rewind" in chat.text
        await chat.press("escape")
        await chat.gone("Enter sends")
        await chat.press(*"?q is null")
        assert chat.draft == "?q is null" and chat.app.session.busy
        await chat.press("ctrl+u")
        await chat.send("/status")
        await chat.see("Mode ask")
        assert "•" not in chat.text


async def test_a_shell_line_of_two_lines_is_all_command(serve, project):
    async with chatting(project, serve([[Text("Working\n"), Stall(60)]])) as chat:
        await chat.send("Go")
        await chat.see("Working")
        await chat.press(*"!echo one", "ctrl+j", *"echo two", "enter")
        await chat.see("│ two")
        await chat.until(lambda: chat.app.session.conversation.activity == "streaming")
        await chat.press("escape")
        await chat.idle()
        await chat.see("$ Shell echo one echo two │ one │ two")
    assert UserItem("$ ls", "shell").shell == ("ls", "")


async def test_a_repeat_is_marked_counted_and_listed(serve, project, snapshot):
    async with chatting(project, serve(["The build is green."]), size=SMALL) as chat:
        await chat.ask("/every 5m check the build", "The build is green.")
        await chat.see("Repeat 1, every 5m: run 1 of 200", "1 repeat", "/every stop 1 ends it")
        await chat.matches(snapshot)
        await chat.send("/every")
        await chat.see("1 5m 1 of 200 in ")


async def test_a_report_during_a_turn_is_a_panel_that_esc_closes(serve, project):
    async with chatting(project, serve([[Text("Working\n"), Stall(60)]])) as chat:
        await chat.send("Go")
        await chat.see("Working")
        await chat.send("/cost")
        await chat.dialog("Read from cache")
        await chat.press("escape")
        await chat.gone("Read from cache")
        assert chat.app.session.busy


async def test_part_of_a_name_finds_a_model_and_a_search_shows_its_match(serve, project):
    server = serve(["The walrus is in the parser.", *(f"Reply {n}." for n in range(4))])
    async with chatting(project, server) as chat:
        await chat.ask("Where is it?", "parser.")
        for n in range(4):
            await chat.ask("More", f"Reply {n}.")
        await chat.send("/new")
        await chat.gone("Reply 3.")
        await chat.send("/resume")
        await chat.dialog("Where is it?")
        await chat.press(*"walrus")
        await chat.see("Found:", "walrus is in the parser")
        await chat.press("escape")
        await chat.send("/model claude")
        await chat.dialog("Which claude?")
        await chat.press("escape")
        await chat.send("/model SmolLM3")
        await chat.dialog("ownload")


def test_a_whole_name_wins_over_a_part():
    names = ["a/gpt-5", "a/gpt-5-mini", "b/haiku-4"]
    assert [named(part, names) for part in ("GPT-5", "haiku", "gpt mini", "x")] == [
        ["a/gpt-5"],
        ["b/haiku-4"],
        ["a/gpt-5-mini"],
        [],
    ]


@pytest.mark.parametrize("space", ["\u202f", "\xa0", "\u3000"])
def test_a_dropped_name_may_hold_any_space(project, space):
    (file := project / f"Shot at 9.15{space}AM.png").touch()
    dropped = str(file).replace(" ", "\\ ")
    assert mentions.dropped_files(f"{dropped} {dropped} ") == [str(file)] * 2
    assert [each.path for each in mentions.attachments(f"{dropped}{space}?", project)] == [
        str(file)
    ]


def test_a_linked_or_ignored_folder_is_completed(project, tmp_path):
    for folder in (tmp_path / "pages", project / "build"):
        (folder / "deep").mkdir(parents=True)
        (folder / "deep" / "home.md").touch()
    (project / ".gitignore").write_text("build\n")
    (project / "wiki").symlink_to(tmp_path / "pages")
    (index := FileIndex(project)).read()
    found = [index.search(query) for query in ("wik", "wiki/", "wiki/deep/h", "build/")]
    assert found == [["wiki/"], ["wiki/deep/"], ["wiki/deep/home.md"], ["build/deep/"]]


@pytest.mark.parametrize(
    ("typed", "left"), [("ขึ่", "ขึ"), ("कि", "क"), ("a❤️", "a"), ("a1️⃣", "a"), ("a👩‍👩‍👧", "a")]
)
def test_backspace_takes_a_mark_alone_and_an_emoji_whole(typed, left):
    edit(buffer := Buffer(typed), "backspace", None, None)
    assert buffer.text == left
