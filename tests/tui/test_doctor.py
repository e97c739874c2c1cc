import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from engine.providers.keys import store_key
from tui.cli import main


@pytest.fixture
def doctor(capsys, monkeypatch, project):
    monkeypatch.chdir(project)
    monkeypatch.delenv("TMUX", raising=False)
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    yield lambda: (main(["doctor"]), capsys.readouterr().out)
    assert not attempts


def test_a_fresh_install_has_no_problem(doctor):
    status, report = doctor()
    assert (status, "0 problems" in report) == (0, True), report


def test_language_servers_are_listed(doctor, home, monkeypatch):
    monkeypatch.delenv("TILLER_LSP")
    (home / "config.toml").write_text(
        '[lsp.mine]\ncommand = "sh"\nextensions = ["ZIG"]\n[lsp.clangd]\nenabled = false\n'
        '[lsp.gopls]\ncommand = "not-there"\n[lsp.pyrite]\n'
    )
    status, report = doctor()
    assert status == 0 and "ok: mine reads .zig, " in report
    for expected in ("clangd is switched off", "not-there is not installed", "[lsp.pyrite] is ign"):
        assert expected in report


def test_every_mistake_in_the_config_is_named(doctor, home):
    (home / "config.toml").write_text(
        'model = "antropic/x"\ntheme = "nrod"\n[permissions]\ndeny = ["bash(a"]\n[keys]\nfly = "f2"'
    )
    status, report = doctor()
    assert status == 1
    for expected in ("Did you mean anthropic?", "'nrod'", "'bash(a'", "no action 'fly'"):
        assert expected in report


@pytest.mark.parametrize("name", ["config.toml", "state.toml"])
def test_a_broken_file_does_not_stop_the_other_checks(doctor, home, name):
    (home / name).write_text("= nonsense")
    status, report = doctor()
    assert status == 1
    assert str(home / name) in report
    assert "Not inside tmux" in report


def test_what_the_set_up_ignores_is_repeated(doctor):
    (settings := Path.home() / ".claude/settings.json").parent.mkdir()
    settings.write_text('{"statusLine": {}, "hooks": {"TaskCreated": []}}')
    for status, report in (doctor(), doctor()):
        assert status == 0 and "statusLine" in report and "TaskCreated hooks are not run" in report


def test_keys_are_located_and_never_shown(doctor, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush-1")
    store_key("gemini", "sk-hush-2")
    (home / "config.toml").write_text('model = "anthropic/claude-sonnet-5-6"')
    status, report = doctor()
    assert status == 1
    assert "openai has a key, from the variable OPENAI_API_KEY" in report
    assert "gemini has a key, from the file" in report
    assert "fix: Set ANTHROPIC_API_KEY" in report
    assert "hush" not in report


def test_folders_and_programs(doctor, home, monkeypatch):
    home.chmod(0o755)
    (home / "sessions").write_text("")
    monkeypatch.setenv("PATH", "")
    status, report = doctor()
    assert status == 1
    for expected in (f"chmod 700 {home}", "sessions is not a folder", "Install ripgrep"):
        assert expected in report


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_lines_offered_for_tmux_fix_it(doctor, monkeypatch, tmp_path):
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a small limit
        tmux = ["tmux", "-S", f"{short}/socket", "-f", "/dev/null"]
        subprocess.run([*tmux, "new-session", "-d", "cat"], check=True)
        try:
            subprocess.run([*tmux, "set", "-s", "set-clipboard", "off"], check=True)
            subprocess.run([*tmux, "set", "-s", "escape-time", "500"], check=True)
            monkeypatch.setenv("TMUX", f"{short}/socket,0,0")
            before = doctor()[1].partition("\ntmux\n")[2]
            assert before.count("warning:") == 5
            lines = [line for line in before.splitlines() if line.strip().startswith("set -")]
            (tmp_path / "tmux.conf").write_text("\n".join(lines) + "\n")
            subprocess.run([*tmux, "source-file", tmp_path / "tmux.conf"], check=True)
            assert doctor()[1].partition("\ntmux\n")[2].count("ok:") == 5
        finally:
            subprocess.run([*tmux, "kill-server"], check=True)


def test_a_broken_theme_is_blamed_on_its_own_file(doctor, home):
    (home / "themes").mkdir()
    (file := home / "themes" / "Mine.toml").write_text("dark = ")
    (home / "config.toml").write_text('theme = "mine"')
    status, report = doctor()
    assert status == 1 and f"Edit {file}." in " ".join(report.split())
    assert "1 problem," in report and "config.toml is valid" in " ".join(report.split())
