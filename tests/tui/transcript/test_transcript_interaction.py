import random

from engine.protocol import stream
from engine.protocol.items import ThinkingBlock, UserItem
from kit.transcripts import Host, call, history, page, result, said
from kit.workloads import markdown, numbered

OUTPUT = "\n".join(f"row{n}" for n in range(100))


async def drag(pilot, start, end):
    await pilot.mouse_down(offset=start)
    await pilot.hover(offset=end)
    await pilot.mouse_up(offset=end)
    await pilot.pause()


async def test_scrolled_up_the_text_stays_put_until_the_reader_returns():
    app = Host(start=1, replay=[stream.Text(numbered(100))])
    async with app.run_test() as pilot:
        app.transcript.scroll_rows(-41)
        reading = app.rows()
        assert "More below" in reading[-1]
        app.transcript.feed(stream.Text("Later.\n\n" * 200))
        app.transcript.feed(stream.ToolUseStart("1", "bash"))
        app.transcript.prepend(page(UserItem("First")))
        assert app.rows()[:-1] == reading[:-1]
        assert "New output below" in app.rows()[-1]
        await pilot.resize_terminal(40, 12)
        assert app.rows()[:4] == reading[:4]
        app.transcript.scroll_rows(1000)
        app.transcript.feed(stream.Text("Newest"))
        assert app.rows()[-1].strip() == "Newest"


async def test_a_resize_keeps_the_words_being_read():
    app = Host(said(" ".join(f"w{n:03}" for n in range(700))))
    async with app.run_test(size=(80, 12)) as pilot:
        app.transcript.scroll_rows(-10)
        word = app.rows()[0].split()[0]
        await pilot.resize_terminal(40, 12)
        assert word in app.rows()[0]


async def test_only_changed_rows_are_repainted(monkeypatch):
    app = Host(UserItem("Hi"), replay=[stream.Text("One\n\nTwo")])
    async with app.run_test():
        app.rows()
        regions = []
        monkeypatch.setattr(app.transcript, "refresh", lambda *each, **_: regions.extend(each))
        app.transcript.feed(stream.Text(" more"))
        assert app.spot("Two more")[1] == 5
        assert [(region.y, region.height) for region in regions] == [(5, 1)]


async def test_the_scrollbar_drags():
    app = Host(said(numbered(1000)))
    async with app.run_test() as pilot:
        await drag(pilot, (79, 23), (79, 12))
        assert 400 < int(app.text().split("PARTIAL")[1][:4]) < 600
        await drag(pilot, (79, 12), (79, 0))
        assert "PARTIAL0001" in app.text()
        assert app.heard == []


async def test_a_click_or_the_key_folds():
    app = Host(said(call("1", "bash", command="seq")), result("1", OUTPUT))
    async with app.run_test() as pilot:
        folded = app.rows()
        await pilot.click(offset=app.spot("95 earlier lines"))
        assert "Bash seq" in app.text() and "row0" in app.text()
        await pilot.click(offset=app.spot("Bash"))
        assert app.rows() == folded
        app.transcript.toggle_details()
        assert "row80" in app.text()


async def test_a_copy_is_the_source_without_wraps_or_gutters():
    command = "curl\t" + " ".join(f"--flag{n}=漢字" for n in range(20)) + " last"
    source = f"1. Run\n\n   ```sh\n   {command}\n     second\n   ```\n2. Done"
    app = Host(said(source))
    async with app.run_test() as pilot:
        await drag(pilot, app.spot("curl"), (70, app.spot("second")[1]))
        assert app.heard == [f"{command}\n  second"]
        await pilot.resize_terminal(40, 30)
        assert app.transcript.selected_text() == app.heard[0]
        await drag(pilot, (30, 29), (0, 0))
        assert app.heard[1] == source


async def test_double_click_takes_a_word_and_a_click_follows_a_link():
    app = Host(said("Open src/app.py, or [the docs](https://a.test/docs)."))
    async with app.run_test() as pilot:
        await pilot.double_click(offset=app.spot("app.py"))
        await pilot.click(offset=app.spot("the docs"))
        await pilot.pause()
        assert app.heard == ["src/app.py", "https://a.test/docs"]


async def test_find_steps_through_every_hit_and_unfolds_it():
    app = Host(
        said(ThinkingBlock("Start\n\nthe ROW7 idea"), numbered(50), call("1", "read", path="a")),
        result("1", OUTPUT.replace("row7", "other") + "\nrow7 found"),
        said(numbered(50) + "Last **Row**7"),
    )
    async with app.run_test():
        for number, words in [(3, "Last Row7"), (2, "row7 found"), (1, "ROW7 idea"), (3, "Last")]:
            assert app.transcript.find("row7") == (number, 3)
            assert words in app.text()
        assert app.transcript.find("row7", backwards=False) == (1, 3)
        assert app.transcript.find("[(") == (0, 0)


async def test_mouse_and_resizes_over_a_reply_that_keeps_changing():
    rng, text = random.Random(1), markdown(6000, "END")
    app = Host(UserItem("Go"))
    async with app.run_test(size=(60, 20)) as pilot:
        for step, at in enumerate(range(0, len(text), 600)):
            await pilot.mouse_down(offset=(rng.randrange(38), rng.randrange(12)))
            app.transcript.feed(stream.Text(text[at : at + 600]))
            app.transcript.scroll_rows(rng.randint(-9, 9))
            app.transcript.find("e")
            if step % 3 == 2:
                app.transcript.feed(stream.Retrying(1, 3, 0, "busy"))
                await pilot.resize_terminal(*rng.choice([(40, 12), (300, 100)]))
            await pilot.hover(offset=(rng.randrange(38), rng.randrange(12)))
            await pilot.mouse_up(offset=(5, 5))
        app.transcript.feed(history(said("Final")))
        app.transcript.to_bottom()
        assert "Final" in app.text()
