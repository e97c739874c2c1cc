"""The review by keys and mouse, on real code: the examples that 0.1.0 came with."""

import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
from textual import events

from engine.changes.comparing import Compared
from kit.folders import COMMIT
from kit.screens import chatting, pin_surroundings
from kit.sessions import last_text
from kit.steps import ToolCall, Usage
from tui.review.pane import ChangesPane

EXAMPLES = Path(__file__).parents[2] / "stored/0.1.0/examples"
SMALL, LARGE = (80, 24), (200, 50)
QUESTION = {"header": "Next", "prompt": "More?", "options": [{"label": "Yes"}, {"label": "No"}]}
CHANGE = """
sed -i.bak -e 's/json.dumps(\\([a-z]*\\))/json.dumps(\\1, ensure_ascii=False)/' \\
    -e 's/^import sys$/import shlex, sys/' rpc_client.py plugins/green/green.py
rm rpc_client.py.bak plugins/green/*.bak
mv plugins/green/plugin.json plugins/green/manifest.json
printf '# Examples\\n\\nRun `rpc_client.py` from the root of a project.\\n' > README.md
"""


@pytest.fixture(autouse=True)
def sh(monkeypatch, home, project):
    def run(script):
        return subprocess.check_output(["bash", "-ec", script], cwd=project, text=True)

    pin_surroundings(monkeypatch, home, project)
    shutil.copytree(EXAMPLES, project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    run(f"git init -qb main; {COMMIT}")
    return run


async def open_review(chat):
    await chat.send("/diff")
    await chat.dialog("Esc back")
    await chat.gone("Reading…")


def row_of(chat, text):
    return next(y for y, row in enumerate(chat.text.split("\n")) if text in row)


async def click(chat, text):
    y = row_of(chat, text)
    await chat.pilot.click(offset=(chat.text.split("\n")[y].index(text), y))


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
async def test_a_turn_is_reviewed_and_answered(serve, project, sh, snapshot, size):
    usage = Usage(5000, 10)
    server = serve([[ToolCall("bash", {"command": CHANGE}), usage], "Done.", "Mended."])
    async with chatting(project, server, size=size, mode="bypass") as chat:
        await chat.ask("Keep accents", "Changed 4 files")
        await chat.see("Ctrl+S reviews them.")
        await chat.press("ctrl+s")
        await chat.dialog("Last turn")
        await chat.press(*"snr")
        await chat.see("Revert this hunk? That removes 1 line and brings back 1 line.")
        await chat.press("y")
        await chat.see("Reverted the change at rpc_client.py")
        assert "shlex" not in sh("cat rpc_client.py") and "ensure_ascii" in sh("cat rpc_client.py")
        await chat.press(*"/shlex,", "enter")
        await chat.see("Found in 1 file.")
        await chat.picture()  # Where a match is put depends on the rows that are free.
        await chat.press("n", "escape", *"vjc", *"One import to a line.", "enter")
        await chat.see("1 comment")
        await chat.gone("Reading…")
        await chat.matches(snapshot, "commented")
        await chat.press("S")
        await chat.see("Send 1 comment to the model?")
        if size == SMALL:
            await chat.matches(snapshot, "sending")
        await chat.press("enter")
        await chat.see("Mended.")
    assert "+import shlex, sys\n" in last_text(server.requests[-1])
    assert server.requests[-1].mentions("The user reverted")


async def test_the_list_and_the_keys_in_a_light_theme(
    serve, project, sh, snapshot, monkeypatch, home
):
    pin_surroundings(monkeypatch, home, project, theme="tiller-light")
    sh(CHANGE)
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.press("tab", "down")
        await chat.matches(snapshot, "files")
        await chat.press("enter", "n")
        await chat.see("import shlex")
        before = await chat.picture()
        await chat.press("?")
        await chat.matches(snapshot, "keys")
        await chat.press("x")
        assert await chat.picture() == before


async def test_the_mouse_picks_unfolds_and_selects(serve, project, sh):
    sh("seq 100 > n; git add n; " + COMMIT + "; seq 100 | sed s/^50$/fifty/ > n; echo x > a")
    async with chatting(project, serve([]), size=(130, 40)) as chat:
        await open_review(chat)
        await click(chat, "⋯ 46 lines")
        await chat.see("⋯ 26 lines")
        y = row_of(chat, "fifty")
        await chat.pilot.mouse_down(offset=(60, y))
        chat.app.post_message(events.MouseMove(None, 60, y + 2, 0, 2, 1, False, False, False))
        await chat.pilot.mouse_up(offset=(60, y + 2))
        await click(chat, "c comment")
        await chat.see("Comment on n:50-52")
        await chat.press("escape")
        await click(chat, "A a")
        await chat.see("❯▾ a")
        await click(chat, "Session")
        await chat.see("No changes here.")


async def test_a_half_typed_comment_is_kept_and_its_line_stays_in_sight(
    serve, project, sh, monkeypatch
):
    monkeypatch.setattr("tui.review.screen._SAVE_AFTER", 0)
    sh("seq 100 > n")
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.press(*"j" * 40, "c", *"One", *["ctrl+j"] * 4, *"Five")
        await chat.see("Comment on n:40", "Five", "❯  40 + 40")
        session_id = chat.app.session.conversation.session_id
    async with chatting(project, serve([]), size=SMALL, resume=session_id) as chat:
        await open_review(chat)
        await chat.press("m")
        await chat.see("Line 40: One", "Five")


async def test_the_editor_opens_at_the_line(serve, project, sh, monkeypatch):
    sh("""seq 9 > n; printf '#!/bin/sh\\necho "asked for $1" >> "$2"' > ../ed; chmod +x ../ed""")
    monkeypatch.setattr("tui.composer.outside.suspended", lambda _: nullcontext())
    monkeypatch.setenv("EDITOR", str(project.parent / "ed"))
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.press(*"jjje")
        await chat.see("asked for +3")


async def test_a_huge_line_is_shown_where_it_changed(serve, project, sh):
    (project / "min.js").write_text("é=1;" * 100_000 + "old();\n")
    sh(f"{COMMIT}; sed -i.bak s/old/fresh/ min.js; rm min.js.bak")
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.see("399,960 characters", "old(", "fresh(")


async def test_only_the_files_near_the_screen_are_read(serve, project, sh, monkeypatch):
    sh(f"for n in $(seq 300); do seq 40 > f$n; done; {COMMIT}; for f in f*; do seq 60 > $f; done")
    compared, begin = set(), Compared.__init__
    monkeypatch.setattr(Compared, "__init__", lambda *a: compared.add(a[1]) or begin(*a))
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.press("pagedown", "pagedown", "G")
        await chat.see("300 files +6,000", "▾ f99")
        assert chat.app.query_one(ChangesPane).cursor.file == 299 and len(compared) < 15


async def test_the_review_follows_the_turn_and_names_a_waiting_question(serve, project, sh):
    sh("echo first > n")
    wait = "until [ -e ../go ]; do sleep .02; done; echo second >> n"
    script = [[ToolCall("bash", {"command": wait})], [ToolCall("ask_user", QUESTION)]]
    async with chatting(project, serve(script), size=SMALL, mode="bypass") as chat:
        await chat.send("Go")
        await open_review(chat)
        sh("touch ../go")
        await chat.see("2 + second", "The model waits for your answer")
        await chat.press("escape")
        await chat.dialog("More?")


@pytest.mark.parametrize("size", [(80, 3), (12, 6)])
async def test_no_key_fails_in_a_tiny_window(serve, project, sh, size):
    sh(CHANGE)
    async with chatting(project, serve([]), size=SMALL) as chat:
        await open_review(chat)
        await chat.pilot.resize_terminal(*size)
        for key in (*"nnzwGg ?", *"x" * 20, "tab", "j", "enter", *"vjcx", "enter", *"msu2m3"):
            await chat.press(key)
        await chat.pilot.resize_terminal(*SMALL)
        await chat.see("Work tree")
