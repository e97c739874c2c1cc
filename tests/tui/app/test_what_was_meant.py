"""Only a typed command runs, and only a typed mention attaches, however the text travels."""

import pytest

from engine.log.replay import Lineage
from engine.prompt.marks import as_text
from engine.prompt.mentions import attachments
from engine.prompt.returning import after_editor
from engine.protocol.commands import Rewind
from engine.protocol.queries import TreeQuery, ViewQuery
from engine.protocol.views import Point, View
from kit.screens import chatting, pin_surroundings
from kit.steps import Stall, Text
from tui.terminal.decoder import Decoder

LOG = "curl -d @login.json"
SLOW = [Text("Working."), Stall(60)]


@pytest.fixture(autouse=True)
def files(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    (project / "login.json").write_text("PRIVATE")
    (project / "public.txt").write_text("PUBLIC")


def leaked(server):
    return any(request.mentions("PRIVATE") for request in server.requests)


async def enter(chat, server):
    """Press Enter, and return the request that it makes."""
    before = len(server.requests)
    await chat.press("enter")
    await chat.until(lambda: len(server.requests) > before)
    return server.requests[-1]


async def test_what_is_pasted_is_sent_as_text(project, serve):
    server = serve(lambda _: "Ok.")
    (project / "scan.pdf").write_bytes(b"%PDF-1.4")
    pastes = ["!touch ran\n" * 14, "!touch ran", "!!touch ran\r\n!ls", "/mode bypass", "/quit\nx"]
    pastes += [LOG, f"{LOG}\n" * 20, f"wrote {project}/scan.pdf", "```\nleft open"]
    async with chatting(project, server) as chat:
        for text in pastes:
            await chat.paste(text)
            await chat.press(*" why, given @public.txt")
            await chat.see("Attaches public.txt")
            request = await enter(chat, server)
            assert request.mentions(text.splitlines()[0])
            await chat.idle()
        assert chat.app.session.conversation.view.mode == "ask"
    assert str(request.body).count("PUBLIC") == len(pastes) and not request.mentions("JVBER")
    assert not leaked(server) and not (project / "ran").exists()


async def test_an_unmarked_paste_is_text_though_it_comes_a_byte_at_a_time(project, serve):
    server, decoder = serve(["Ok."]), Decoder(0.01)
    events = [
        e for byte in f"!touch ran; {LOG}\r!ls".encode() for e in decoder.feed(bytes([byte]), 0)
    ]
    async with chatting(project, server) as chat:
        for event in (*events, *decoder.feed(b"", 1)):
            chat.app.post_message(event)
        assert (await enter(chat, server)).mentions(f"!touch ran; {LOG}")
    assert not leaked(server)


async def test_ctrl_x_takes_a_paste_as_typed(project, serve):
    server = serve(["Ok."])
    async with chatting(project, server) as chat:
        await chat.paste("!touch ran")
        await chat.see("Ctrl+X makes it a command")
        await chat.press("ctrl+x")
        await chat.see("Shell")
        await chat.press("ctrl+c")
        await chat.paste(LOG)
        await chat.see("Ctrl+X attaches login.json")
        await chat.press("ctrl+x")
        await chat.see("Attaches login.json")
        assert (await enter(chat, server)).mentions("PRIVATE")


async def test_a_folded_shell_line_is_shown_before_it_runs(project, serve):
    async with chatting(project, serve([])) as chat:
        await chat.paste("touch ran\n" * 14)
        await chat.press("ctrl+a", "!", "enter")
        await chat.gone("[Pasted")
        assert chat.draft == "!" + "touch ran\n" * 14
        await chat.press("enter")
        await chat.until((project / "ran").exists)


@pytest.mark.parametrize("padding", ["", "\nline" * 3000])
async def test_a_paste_stays_text_through_the_history_a_cut_and_a_rewind(project, serve, padding):
    server = serve(lambda _: "Ok.")
    async with chatting(project, server) as chat:
        await chat.paste(f"!{LOG}{padding}")
        await chat.press(*" and @public.txt")
        await enter(chat, server)
        await chat.idle()
    async with chatting(project, server) as chat:
        await chat.press("up", "ctrl+u", "ctrl+y")
        await chat.see("Attaches public.txt")
        assert (await enter(chat, server)).mentions("PUBLIC")
        await chat.idle()
        chat.app.session.send(Rewind((await points(chat))[-1].entry_id))
        await chat.see("Attaches public.txt")
        assert (await enter(chat, server)).mentions("PUBLIC")
    assert not leaked(server)


async def points(chat):
    return await chat.app.session.query(TreeQuery(), list[Point])


async def test_a_paste_stays_text_through_the_queue_esc_and_a_restart(project, serve):
    server = serve([SLOW, "Ok."])
    async with chatting(project, server) as chat:
        await chat.send("go")
        await chat.see("Working.")
        await chat.paste(f"!{LOG}")
        await chat.press(*" @public.txt ", "tab")
        await chat.see("(+1 file)")
        await chat.press("up", "enter", *"too", "enter", "escape")
        await chat.until(lambda: chat.draft == f"!{LOG} @public.txt too")
        session = chat.app.session.conversation.session_id
    async with chatting(project, server, resume=session) as chat:
        await chat.see("Attaches public.txt")
        assert (await enter(chat, server)).mentions("PUBLIC")
    assert not leaked(server)


async def test_a_refused_message_comes_back_as_it_was_written(project, serve):
    async with chatting(project, serve([]), deny=["read(public.txt)"]) as chat:
        await chat.paste(f"!{LOG}")
        await chat.send(" @public.txt")
        await chat.see("denies reading it", "Attaches public.txt · Sent as text")


@pytest.mark.parametrize("space", ["\n", " \t", "\xa0", "\u3000", "\f"])
def test_trimming_a_paste_uncovers_no_command(space):
    assert not any(as_text(f"{space}{each}").strip() == each for each in ("!ls", "/quit"))


def test_what_the_editor_adds_is_text(project):
    written = after_editor("see @public.txt", f"!{LOG}\nsee @public.txt.")
    assert [each.path for each in attachments(written, project)] == ["public.txt"]
    assert not written.startswith("!") and not after_editor(as_text("!a"), "!ab").startswith("!")
    assert after_editor("!ls", "!ls -l") == "!ls -l"


@pytest.mark.parametrize(("edit", "sent"), [("@public.txt", True), ("nothing", False)])
async def test_a_queued_messages_files_follow_its_text(project, serve, edit, sent):
    server = serve([SLOW])
    async with chatting(project, server) as chat:
        await chat.send("go")
        await chat.see("Working.")
        await chat.press(*"sum up @login.json ", "tab")
        await chat.see("(+1 file)")
        await chat.press("up", "enter", "ctrl+w", *edit, "enter")
        await chat.until(lambda: edit in chat.app.session.conversation.queue[0].text)
        await chat.app.session.query(ViewQuery(), View)
        (queued,) = Lineage(chat.app.session.conversation.session_id).replay().queue
        assert [each.text for each in queued.attachments] == ["PUBLIC"] * sent


async def test_an_edit_whose_file_is_refused_leaves_the_queue(project, serve):
    async with chatting(project, serve([SLOW]), deny=["read(public.txt)"]) as chat:
        await chat.send("go")
        await chat.see("Working.")
        await chat.press(*"sum up @login.json ", "tab")
        await chat.see("(+1 file)")
        await chat.press("up", "enter", "ctrl+w", *"@public.txt", "enter")
        await chat.see("denies reading it")
        await chat.until(lambda: not chat.app.session.conversation.queue)
        assert chat.draft == "sum up @public.txt"


@pytest.mark.parametrize("name", ["plan", "review", "init", "btw", "greet"])
async def test_a_commands_argument_attaches_what_was_typed(home, project, serve, name):
    (home / "commands").mkdir()
    (home / "commands/greet.md").write_text("Greet $ARGUMENTS")
    server = serve(["Ok."])
    async with chatting(project, server) as chat:
        await chat.until(lambda: chat.app.session.catalog.commands)
        await chat.press(*f"/{name} @public.txt:1 ")
        await chat.paste(LOG)
        await chat.see(f"Runs /{name} · Attaches public.txt#1-1")
        request = await enter(chat, server)
    assert request.mentions("PUBLIC") and request.mentions(LOG) and not leaked(server)


async def test_a_new_line_and_the_palette_need_no_control_key(project, serve, monkeypatch):
    monkeypatch.setenv("TERM_PROGRAM", "vscode")
    async with chatting(project, serve([])) as chat:
        await chat.see("\\ Enter new line")
        await chat.send("/palette")
        await chat.dialog("Commands")
        await chat.press("escape", *"a\\", "enter", "b")
        assert chat.draft == "a\nb"
