import os

from engine.log.replay import Lineage
from kit.sessions import MODEL, TILLER
from kit.steps import Stall
from kit.terminal import Terminal


def test_esc_right_behind_enter_cancels_that_turn_and_keeps_its_prompt(serve, project, home):
    server = serve(lambda _: [Stall(60)])
    with Terminal([TILLER, "-m", MODEL, "--base-url", server.url], os.environ, project) as terminal:
        terminal.wait_for("fake-model")
        terminal.type("\x1b[200~my prompt\x1b[201~\r\x1b")
        terminal.wait_for("Interrupted")
    items = Lineage(next(home.glob("sessions/*.jsonl")).stem).replay().history.items
    assert [item.text for item in items[1:]] == ["my prompt", "[Request interrupted by user]"]
