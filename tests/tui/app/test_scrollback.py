from kit.screens import chatting, pin_surroundings
from kit.steps import Text, ToolCall


async def test_old_messages_leave_memory_and_come_back_in_order(monkeypatch, home, project, serve):
    pin_surroundings(monkeypatch, home, project)
    monkeypatch.setattr("tui.app.scrollback._KEPT", 12)
    steps = [[Text(f"Step {n}."), ToolCall("glob", {"pattern": f"{n}*"})] for n in range(30)]
    async with chatting(project, serve([*steps, "All done."]), size=(60, 12)) as chat:
        await chat.ask("go", "All done.")
        transcript = chat.app.ui.transcript
        assert transcript.earlier > 30 and transcript.find("Step 3.") == (0, 0)
        await chat.app.ui.scrollback.to_top()
        await chat.see("go", "Step 0.")
        assert [transcript.find(word)[1] for word in ("Step ", "Find files")] == [30, 30]
