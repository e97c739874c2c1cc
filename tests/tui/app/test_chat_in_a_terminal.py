import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from engine.config.choices import load_choices
from engine.config.schema import Config
from kit.hosting import eventually, held_back
from kit.screens import MODEL
from kit.steps import Stall, Text
from kit.terminal import Terminal
from themes.loader import load_theme
from tui.app.theming import ThemeChoice

TILLER = str(Path(sys.executable).with_name("tiller"))


@pytest.mark.parametrize("way", ["ctrl+c twice", "/quit", "SIGTERM"])
def test_leaving_restores_the_terminal_and_says_how_to_resume(serve, project, way):
    command = [TILLER, "-m", MODEL, "--base-url", serve(["Ahoy there."]).url]
    with Terminal([*command, "Hello"], os.environ, project) as terminal:
        terminal.wait_for("Ahoy there.")
        if way == "SIGTERM":
            (tiller,) = psutil.Process(terminal._supervisor.pid).children()
            tiller.send_signal(signal.SIGTERM)
        elif way == "/quit":
            terminal.type("/quit")
            terminal.key("enter")
        else:
            terminal.type("\x03\x03")
        terminal.wait_exit()
        assert terminal.exit_status == (143 if way == "SIGTERM" else 0)
        assert not terminal.raw_mode
        terminal.wait_for("tiller --resume")
        session = re.search(r"tiller --resume (\w+)", terminal.text())[1]
    with Terminal([*command, "--resume", session], os.environ, project) as terminal:
        terminal.wait_for("Ahoy there.")
        assert "/quit" not in terminal.text()


def test_a_bad_model_is_one_message_and_keeps_what_was_typed(serve, project, tmp_path):
    command = held_back([TILLER, "-m", "nobody/model"], fifo := tmp_path / "go on")
    with Terminal(command, os.environ, project) as terminal:
        terminal.wait_for("❯")
        terminal.type("typed \x1b[200~and pasted\x1b[201~\r")
        terminal.wait_for("❯ typed")
        fifo.write_text("")
        terminal.wait_exit()
        terminal.wait_for("There is no provider")
        assert terminal.exit_status == 2 and not terminal.raw_mode
        assert terminal.text().count("tiller:") == 1 and "Up brings it back" in terminal.text()
    with Terminal([TILLER, "-m", MODEL, "--base-url", serve([]).url], os.environ, project) as again:
        again.wait_for("ask mode")
        again.type("\x1b[A")
        again.wait_for("typed and pasted")


@pytest.mark.parametrize("flags", [[], ["--plain"]], ids=["screen", "lines"])
def test_after_a_kill_the_way_on_is_named_once(serve, project, flags):
    command = [TILLER, "-m", MODEL, "--base-url", serve([[Text("Half way"), Stall(60)]]).url]
    with Terminal([*command, "Hello"], os.environ, project) as terminal:
        terminal.wait_for("Half way")
        (tiller,) = psutil.Process(terminal._supervisor.pid).children()
        tiller.kill()
        terminal.wait_exit()
    with Terminal([*command, "-c", *flags], os.environ, project) as terminal:
        terminal.wait_for("stopped during this turn")
        terminal.wait_for("the unfinished turn")
        assert terminal.text().count("/continue") == 1


def test_keys_typed_ahead_of_the_resume_picker_go_to_it(serve, project, request):
    server = serve(["About ants.", "About bees.", "Unasked."])
    command = [TILLER, "-m", MODEL, "--base-url", server.url]
    for topic in ("Ants", "Bees"):
        subprocess.run([*command, "-p", topic], cwd=project, input=b"", check=True)
    request.getfixturevalue("cold_start")
    with Terminal([*command, "--resume"], os.environ, project) as terminal:
        eventually(lambda: terminal.raw_mode)
        terminal.type("ants\r")
        terminal.wait_for("About ants.")
    assert len(server.requests) == 2


def test_the_theme_follows_the_terminal_until_one_is_picked(serve, project, monkeypatch):
    def painted(name):
        colour = bytes.fromhex(load_theme(name).colours.background[1:])
        return "48;2;{};{};{}".format(*colour).encode() in terminal.raw_output

    def switch_to(background):
        terminal.raw_output.clear()
        terminal.background = background
        terminal.type("\x1b[?997;1n")

    monkeypatch.setattr(Terminal, "background", "fd/f6/e3")
    command = [TILLER, "-m", MODEL, "--base-url", serve([]).url]
    with Terminal(command, {**os.environ, "COLORTERM": "truecolor"}, project) as terminal:
        eventually(lambda: painted("tiller-light") and load_choices().get("light_terminal"))
        assert ThemeChoice(Config()).theme.name == "tiller-light"
        switch_to("0/0/0")
        eventually(lambda: painted("tiller-dark"))
        terminal.type("/theme dracu")
        terminal.wait_for("dracula")
        terminal.key("enter")
        terminal.wait_for("The theme is now dracula.")
        switch_to("f/f/f")
        eventually(lambda: load_choices()["light_terminal"])
        assert not painted("tiller-light")
