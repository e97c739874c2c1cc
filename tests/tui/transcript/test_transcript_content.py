import asyncio

from engine.protocol import stream
from engine.protocol.entries import Cancelled, Noted
from engine.protocol.items import SystemItem, ThinkingBlock, ToolResult, ToolResultsItem, UserItem
from kit.transcripts import Host, call, history, page, result, said
from kit.workloads import markdown
from tui.render.block import Look
from tui.render.markdown import document
from tui.terminal.frames import Frames
from tui.transcript.calls import Call
from tui.transcript.timeline import Timeline


async def test_a_live_turn_ends_up_as_it_is_read_from_the_log():
    reply = said(ThinkingBlock("Hmm."), "\n\nI will **look**.", call("1", "bash", command="ls"))
    log = (UserItem("Go"), reply, result("1", "a.py"))
    app = Host(log[0])
    async with app.run_test():
        for payload, expected in [
            (stream.Text("void"), "void"),
            (stream.Retrying(1, 3, 0, "busy"), "Go"),
            (stream.Thinking("Hmm."), "Thinking…  Hmm."),
            (stream.Text("\n\n"), "Thought  Hmm."),
            (stream.Text("I will **look**."), "I will look."),
            (stream.ToolUseStart("1", "bash"), "Bash · writing"),
            (stream.ToolUseDelta("1", '{"command": "l'), "Bash l · writing"),
            (history(reply), "Bash ls · waiting"),
            (stream.ToolUse("1", "bash", {"command": "ls"}), "Bash ls · running"),
            (stream.ToolResultDelta("1", "10%\r\x1b[32m90%"), "│ 90%"),
            (stream.ToolResultReady(ToolResult("1", "a.py")), "✓ Bash ls\n"),
            (history(log[2]), "│ a.py"),
        ]:
            app.transcript.feed(payload)
            assert expected in app.text()
        app.transcript.end_turn()
        live = app.rows()
        app.transcript.show(page(*log))
        assert app.rows() == live
        assert app.transcript.last_reply() == "\n\nI will **look**."


def test_new_errors_are_counted_on_their_calls_row_wherever_a_page_ends():
    def told(count):
        return UserItem("Errors", "language_server", new_errors={"1": count})

    edits = said(call("1", "edit", path="a.py"), call("2", "edit", path="b.py"))
    results = ToolResultsItem((ToolResult("1", "Updated."), ToolResult("2", "Updated.")))
    entries = history(UserItem("Go"), edits, results, told(2), said("Hm."), told(1)).entries
    for cut in range(len(entries)):
        timeline = Timeline()
        timeline.commit(entries[cut:])
        timeline.prepend(entries[:cut], 0)
        rows = [
            each.lines(0, Look(False, False))[0]
            for each in timeline.blocks
            if isinstance(each, Call)
        ]
        assert ["".join(text for text, _ in row.spans) for row in rows] == [
            "Edit a.py · 3 new errors",
            "Edit b.py",
        ]


async def test_streamed_text_is_painted_unasked():
    app = Host()
    async with app.run_test():
        for word in ("one", " two"):
            app.transcript.feed(stream.Text(word))
            async with asyncio.timeout(10):
                while word not in app.transcript.render_line(1).text:
                    await asyncio.sleep(0.005)


async def test_committing_a_reply_neither_parses_it_again_nor_moves_it(monkeypatch):
    text = markdown(20_000, "END")
    app = Host(replay=[stream.Text(text)])
    async with app.run_test():
        app.transcript.page(-3)
        before = app.rows()[:-1]
        monkeypatch.setattr(document, "find_cut", None)
        app.transcript.feed(history(said(text)))
        assert app.rows()[:-1] == before


async def test_only_what_is_on_screen_is_parsed():
    app = Host(*(said(f"Reply {n}") for n in range(5000)))
    async with app.run_test():
        assert "Reply 4999" in app.text()
        app.transcript.to_top()
        assert "Reply 0" in app.text()
        assert sum(block._document is not None for block in app.transcript._timeline.blocks) < 60


async def test_what_only_the_model_needs_is_hidden():
    app = Host(
        SystemItem("secret"),
        UserItem("[Request interrupted by user]", "system_reminder", reason="interrupted"),
        Cancelled("no key [/tmp]", error=True),
    )
    async with app.run_test():
        assert app.text().strip() == "✗ No key [/tmp]"


async def test_the_welcome_lasts_until_there_is_something_to_show():
    app = Host()
    async with app.run_test():
        app.transcript.set_welcome(["Tiller", "Hello"])
        assert "Hello" in app.text()
        app.transcript.feed(history(UserItem("Hi")))
        assert app.text().strip() == "▌ Hi"
        app.transcript.show(page())
        assert "Hello" in app.text()


async def test_the_users_command_is_replaced_by_its_record():
    app = Host()
    async with app.run_test():
        for record in (UserItem("$ date\nnoon", synthetic="shell"), Noted("$ date", "noon")):
            app.transcript.show(page(), [stream.ToolUse("s", "bash", {"command": "date"})])
            app.transcript.feed(stream.ToolResultDelta("s", "noon"))
            assert "date · running" in app.text()
            app.transcript.feed(history(record))
            assert (app.text().count("noon"), app.text().count("running")) == (1, 0)


async def test_a_result_finds_its_call_on_an_earlier_page():
    app = Host(result("1", "output"), start=1)
    async with app.run_test() as pilot:
        await pilot.pause()
        assert app.heard == [1]
        for _ in "twice":
            app.transcript.prepend(page(said(call("1", "bash", command="make"))))
        assert app.text().split() == ["✓", "Bash", "make", "│", "output"]
        assert app.transcript.earlier == 0


async def test_a_call_with_no_result_is_not_left_running():
    app = Host(said(call("1", "bash", command="make")), replay=[stream.ToolUse("1", "bash", {})])
    async with app.run_test():
        app.transcript.end_turn()
        assert "outcome unknown" in app.text()


async def test_no_outside_escape_reaches_the_terminal():
    bad = "a\x1b]0;title\x07\x1b[2J\x9b1A\u202e\r\x08z"
    app = Host(
        UserItem(bad),
        said(ThinkingBlock(bad), f"{bad} [x](http://a.test/&#27;)\n```{bad}\n{bad}"),
        said(call("1", bad, path=bad), call("2", "edit")),
        result("1", bad),
        result("2", "", diff=f"--- {bad}\n+++ {bad}\n@@ -1 +1 @@\n-{bad}\n+{bad}\n"),
        Noted(bad, bad),
        Cancelled(bad),
    )
    async with app.run_test(size=(100, 50)):
        for _ in ("folded", "unfolded"):
            assert "".join(app.rows()).isprintable()
            strips = app.screen._compositor.render_strips()
            assert all((s.style.link or "").isprintable() for strip in strips for s in strip)
            app.transcript.toggle_details()


async def test_no_color_sends_no_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    app = Host(said("**bold** <https://a.test>"))
    async with app.run_test():
        app.rows()
        sent = Frames().draw({0: list(app.transcript.render_line(1))})
        assert "\x1b[1mbold" in sent
        assert "\x1b]8;;https://a.test\x1b\\" in sent
        assert "38;" not in sent and "48;" not in sent
