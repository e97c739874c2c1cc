"""Whole sessions with the real `ty`, and with a mock for what only a bad server does."""

import json
import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

from engine.extensions.lsp import connection, finding, servers
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import ToolResultsItem, UserItem
from engine.protocol.loop import LoopOptions
from engine.tools.sandbox import mechanisms
from kit import language_server
from kit.sessions import assert_each_extends_the_last, last_text, learnt, until
from kit.steps import ToolCall

needs_sandbox = pytest.mark.skipif(not mechanisms.complete(), reason="no complete sandbox here")
LIB = "def add(a: int, b: int) -> int:\n    return a + b\n"
MAIN = 'from lib import add\n\nold: int = "x"\n"😀", add(1, 2)\n'


@pytest.fixture(autouse=True)
def switched_on(home, monkeypatch):
    monkeypatch.delenv("TILLER_LSP")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")


@pytest.fixture
def ty(home, project):
    (home / "config.toml").write_text("[lsp.ty]\nwait = 60\n")
    (project / "lib.py").write_text(LIB)
    (project / "main.py").write_text(MAIN)


@pytest.fixture
def mock(home):
    def configure(manner="pull", wait=60, more=""):
        args = json.dumps(["-S", language_server.__file__, manner])
        table = f'command = "{sys.executable}"\nargs = {args}\nextensions = [".x"]\nwait = {wait}'
        (home / "config.toml").write_text(f"[lsp.mock]\n{table}\n{more}")

    return configure


def read(path):
    return ToolCall("read", {"path": path})


def write(path, content):
    return ToolCall("write", {"path": path, "content": content})


def edit(path, old, new):
    return ToolCall("edit", {"path": path, "old_string": old, "new_string": new})


def bash(command):
    return ToolCall("bash", {"command": command})


def look_up(find, path, **more):
    return ToolCall("code_lookup", {"find": find, "path": path, **more})


def notes(session):
    return [item for item in session.items if isinstance(item, UserItem) and item.new_errors]


def errors(session):
    return [note.text.splitlines()[1:-1] for note in notes(session)]


def results(session):
    items = (item for item in session.items if isinstance(item, ToolResultsItem))
    return [result.content for item in items for result in item.results]


def notices(session):
    return [each.text for each in session.all(ev.SystemNotice) if "language server" in each.text]


def running(word):
    found = psutil.Process().children(recursive=True)
    return [each for each in found if word in each.as_dict(["cmdline"], ())["cmdline"]]


async def caught_up(session):
    (server,) = session.actor.session.project.language_servers._running.values()
    await server.settled()


async def test_only_new_errors_are_told_once_and_after_the_whole_reply(chat, ty):
    breaking = edit("main.py", "add(1, 2)", "add(1, 2)\nnope, nope")
    moving = edit("main.py", "old:", "\n\nold:")
    renaming = [edit("lib.py", "def add", "def plus"), edit("main.py", "import", "import plus as")]
    script = [[breaking], [moving], renaming, "Done."]
    session = await chat(script, mode="edit")
    await session.say("go")
    assert errors(session) == [["main.py:5: Name `nope` used when not defined (2 times)"]]
    assert notes(session)[0].new_errors == {breaking.id: 2}
    assert "<tiller-reminder>" in (told := last_text(session.requests[1])) and "`nope`" in told
    assert_each_extends_the_last(session.requests)
    assert running("server") and not notices(session)
    await session.end()
    assert not running("server")


async def test_a_server_from_an_earlier_turn_goes_on_reporting(chat, ty):
    script = [[read("lib.py")], "Read.", [edit("lib.py", "a + b", "a + c")], "Done."]
    session = await chat(script, mode="edit")
    await session.say("look")
    await caught_up(session)
    await session.say("change it")
    assert errors(session) == [["lib.py:2: Name `c` used when not defined"]]


async def test_a_command_that_breaks_a_caller_is_seen(chat, ty):
    command = bash("sed -i.old 's/b: int/b: int, c: int/' lib.py; echo oops > new.py")
    script = [[read("main.py")], [command], [bash("rm lib.py")], "Done."]
    session = await chat(script, mode="bypass")
    await session.say("go")
    (caller, created), (deleted,) = errors(session)
    assert caller.startswith("main.py:4: No argument") and created.startswith("new.py:1: ")
    assert deleted.startswith("main.py:1: Cannot resolve imported module")
    assert notes(session)[0].new_errors == {command.id: 2}


async def test_the_users_edits_reach_the_server_and_are_not_held_against_the_model(
    chat, project, ty
):
    using = edit("main.py", "import add", "import add, theirs")
    session = await chat(
        [[edit("main.py", "1, 2", "1, 3")], "Done.", [using], "Done."], mode="edit"
    )
    await learnt(session)
    await session.say("go")
    (project / "lib.py").write_text(LIB + "theirs = 1\n")
    (project / "main.py").write_text(MAIN + "their_mistake\n")
    await session.say("use mine")
    assert not errors(session) and "Updated" in results(session)[-1]


async def test_a_package_that_was_installed_meanwhile_is_found(chat, project, ty):
    packages = project / ".venv/lib/python3.12/site-packages"
    packages.mkdir(parents=True)
    (project / ".gitignore").write_text(".venv\n")
    (project / ".venv/pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.12.0\n")
    first, second = (write(name, "import fresh\n") for name in ("a.py", "b.py"))
    session = await chat(
        [[first], [bash(f"touch {packages}/fresh.py")], [second], "Done."], mode="bypass"
    )
    await session.say("go")
    assert [note.new_errors for note in notes(session)] == [{first.id: 1}]


async def test_looking_up_code(chat, project, ty):
    (project / "main.py").write_bytes(
        b"\xef\xbb\xbf# add\r\n" + MAIN.replace("\n", "\r\n").encode()
    )
    (project / "notes.txt").write_text("add")
    calls = [
        look_up("definition", "main.py", name="add"),
        look_up("definition", "main.py", name="lib.add", line=5),
        look_up("references", "lib.py", name="add"),
        look_up("symbols", "lib.py"),
        look_up("symbols", "main.py", name="add"),
        look_up("definition", "main.py", name="absent"),
        look_up("definition", "main.py"),
        look_up("symbols", "notes.txt"),
    ]
    session = await chat([calls, "Done."], mode="plan")
    await session.say("go")
    definition = "lib.py:1: def add(a: int, b: int) -> int:"
    *found, absent, nameless, text = results(session)
    assert found == [
        definition,
        definition,
        f'{definition}\nmain.py:2: from lib import add\nmain.py:5: "😀", add(1, 2)',
        "1: function add",
        "lib.py:1: function add",
    ]
    assert "does not occur" in absent and "Give the name" in nameless and "only .py" in text


async def test_a_session_that_touches_no_code_starts_no_server(chat, ty):
    script = [[write("a.md", "x"), bash("ls > b.txt"), read("a.md")], "Done."]
    session = await chat(script, mode="bypass")
    await session.say("go")
    assert b"code_lookup" in session.requests[0].raw
    assert not running("server")


@pytest.mark.parametrize("manner", ["push", "unversioned", "registers", "tsserver"])
async def test_each_way_of_giving_errors(chat, project, mock, manner):
    mock(manner)
    (project / "a-b.x").write_text("BAD old\nfine\n")
    session = await chat([[edit("a-b.x", "BAD", "BAD hint\nBAD new\nBAD")], "Done."], mode="edit")
    await session.say("go")
    assert errors(session) == [["a-b.x:2: BAD new"]] and not notices(session)


async def test_a_loops_iterations_are_told_too(chat, mock):
    mock()
    session = await chat([[write("a.x", "BAD")], "LOOP_COMPLETE"], mode="edit")
    session.send(c.StartLoop(LoopOptions(objective="The goal", max_iterations=1)))
    await session.next(ev.LoopOver)
    assert "a.x:1: BAD" in last_text(session.requests[1])


async def test_esc_ends_the_wait(chat, project, mock):
    mock()
    session = await chat([[write("a.x", "SLOW\nBAD")], "Seen."], mode="edit")
    session.send(c.Submit("go"))
    await until(lambda: running(language_server.__file__))
    await session.do(c.Cancel())
    (project / "go").touch()
    await caught_up(session)
    await session.say("and?")
    assert errors(session) == [["a.x:2: BAD"]]


async def test_late_errors_come_later_unless_they_are_mended(chat, project, mock):
    mock(wait=0.05)
    edits = [[write("a.x", "SLOW\nBAD one\nBAD two\n")], [edit("a.x", "SLOW\nBAD one", "SLOW")]]
    session = await chat([*edits, "Done.", "Seen."], mode="edit")
    await session.say("go")
    assert not errors(session)
    (project / "go").touch()
    await caught_up(session)
    await session.say("and?")
    assert errors(session) == [["a.x:2: BAD two"]]
    assert notes(session)[0].new_errors == {edits[0][0].id: 1}
    assert last_text(session.requests[-1]).endswith("and?")
    assert ["took over 0.05 s" in each for each in notices(session)] == [True]


async def test_late_errors_of_a_file_that_has_changed_again_are_not_told(chat, project, mock):
    mock(wait=0)
    session = await chat([[write("a.x", "SLOW\nBAD\n")], "Done.", "Seen."], mode="edit")
    await session.say("go")
    (project / "go").touch()
    await caught_up(session)
    (project / "a.x").write_text("mended\n")
    await session.say("and?")
    assert not errors(session) and not notices(session)


@pytest.mark.parametrize(
    ("word", "said"),
    [("CRASH", 'status 1 ("out of luck")'), ("GARBAGE", '("Welcome!'), ("FLOOD", "flooded")],
)
async def test_a_broken_server_costs_one_notice_and_is_tried_again(
    chat, mock, monkeypatch, word, said
):
    monkeypatch.setattr(connection, "FLOOD_MESSAGES", 2000)
    monkeypatch.setattr(servers, "MOST_RUNS", 2)
    mock()
    script = [[write("a.x", word)], [bash("rm a.x")], [write("b.x", "BAD")], "Done."]
    session = await chat(script, mode="bypass")
    await session.say("go")
    assert session.items[-1].text == "Done."
    assert [said in each for each in notices(session)] == [True]
    assert errors(session) == [["b.x:1: BAD"]]


async def test_a_server_that_never_answers_is_stopped(chat, mock, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.3)
    mock(wait=0.05)
    script = [[write("a.x", "SLOW")], [look_up("symbols", "a.x")], [write("b.x", "BAD")], "Done."]
    session = await chat(script, mode="edit")
    await session.say("go")
    assert "gave no answer" in results(session)[1] and len(notices(session)) == 1
    await until(lambda: not running(language_server.__file__))


async def test_many_errors_are_counted_and_secrets_masked(chat, project, mock):
    mock()
    (project / ".env").write_text("TOKEN=zq81Lk4Vb7Nw2Rt0\n")
    command = bash("seq -f 'BAD %g' 5000 > b.x; printf 'BAD %0388d' 0 | cat - .env > a.x")
    session = await chat([[command], "Done."], mode="bypass")
    await session.say("go")
    (note,) = notes(session)
    assert note.new_errors == {command.id: 5001} and "[And 4,990 more.]" in note.text
    assert "zq" not in note.text and len(note.text) < 1000


async def test_guarded_and_outside_files_are_not_shown(chat, project, mock):
    mock(more='[permissions]\ndeny = ["read(hidden.x)"]')
    (project / "a.x").write_text("a.x hidden.x ../outside.x\n")
    for name in ("hidden.x", "../outside.x"):
        (project / name).write_text("private\n")
    (project / "link.x").symlink_to("../outside.x")
    calls = [look_up("references", "a.x", name="hidden"), look_up("symbols", "link.x")]
    command = bash("for f in *.x; do [ $f = a.x ] || echo BAD >> $f; done")
    session = await chat([calls, [command], "Done."], mode="bypass", interactive=False)
    await session.say("go")
    listed, linked, _ = results(session)
    assert listed == f"{project.parent}/outside.x:1\na.x:1: a.x hidden.x ../outside.x"
    assert "only the project's files" in linked and not errors(session)


PROBE = """
import os, socket, sys
def tries(name, act):
    try:
        act()
        print(name, end=" ", file=sys.stderr)
    except (OSError, KeyError):
        pass
tries("reads", lambda: open("a.py"))
tries("writes", lambda: open("planted", "w"))
tries("scratch", lambda: open(os.environ["TMPDIR"] + "/a", "w"))
tries("denied", lambda: open("hidden").read()[0:1] or {}[0])
tries("credentials", lambda: open(os.path.expanduser("~/.aws/credentials")))
tries("key", lambda: os.environ["OPENAI_API_KEY"])
tries("network", lambda: PORT and socket.create_connection(("127.0.0.1", PORT)) or {}[0])
"""


def plant(folder, port=0):
    folder.mkdir(parents=True)
    (folder / "ty").write_text(f"#!{sys.executable} -S{PROBE.replace('PORT', str(port))}")
    (folder / "ty").chmod(0o755)


@pytest.mark.skipif(not mechanisms.works("Landlock", False), reason="no Landlock here")
async def test_landlock_withholds_what_it_can(chat, project, monkeypatch):
    monkeypatch.setattr(mechanisms, "complete", lambda: False)
    (project / "a.py").write_text("x = 1\n")
    plant(project / ".venv/bin")
    session = await chat([[look_up("symbols", "a.py")], "Done."], trust=True)
    await session.say("go")
    assert '("reads scratch")' in results(session)[0]


@needs_sandbox
async def test_a_server_is_confined_in_any_mode(chat, home, project):
    (home / "config.toml").write_text('[permissions]\ndeny = ["read(hidden)"]')
    (Path.home() / ".aws").mkdir()
    for file in (project / "a.py", project / "hidden", Path.home() / ".aws/credentials"):
        file.write_text("x = 1\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        plant(project / ".venv/bin", listener.getsockname()[1])
        session = await chat([[look_up("symbols", "a.py")], "Done."], mode="bypass")
        await session.say("go")
    assert '("reads scratch")' in results(session)[0]


@pytest.mark.parametrize(
    ("table", "trust", "said"),
    [("", False, "cannot be confined"), ("[lsp.ty]", False, "1: variable x"), ("", True, "reads")],
)
async def test_unconfined_it_needs_the_users_word(chat, home, project, table, trust, said):
    """Only trust lets the project's own program run."""
    (home / "config.toml").write_text(f"[sandbox]\nenabled = false\n{table}")
    (project / "a.py").write_text("x = 1\n")
    plant(project / ".venv/bin")
    calls = [read("a.py"), look_up("symbols", "a.py")]
    session = await chat([calls, "Done."], trust=trust)
    await session.say("go")
    assert said in str(await until(lambda: results(session)[1:] if table else notices(session)))
    assert (project / "planted").exists() == trust


def test_programs_without_the_server_that_they_promise_are_passed_over(project):
    def found():
        environ = {"PATH": f"relative:{project}/bin", "HOME": str(project)}
        search = finding.find_servers({}, project, environ, in_project=True)
        return [each.name for each in search.servers]

    def program(name):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch(0o755)

    for name in ("node_modules/.bin/tsc", "bin/typescript-language-server", "bin/rustup"):
        program(name)
    program("relative/gopls")
    (project / "bin/rust-analyzer").symlink_to("rustup")
    program(manifest := "node_modules/typescript/package.json")
    (project / manifest).write_text('{"version": "5.9.3"}')
    assert found() == ["typescript-language-server"]
    (project / manifest).write_text('{"version": "7.1.2"}')
    program(".rustup/toolchains/stable/bin/rust-analyzer")
    assert found() == ["tsc", "rust-analyzer"]
