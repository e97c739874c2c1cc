import os

import pytest
from msgspec.structs import astuple, replace

from engine.errors import UsageError
from themes.loader import DEFAULT_THEME, MAX_THEME_BYTES, load_theme, theme_names

EXTENDS = b'extends = "nord"\n'


def test_every_builtin_loads_and_is_its_own():
    themes = [load_theme(name) for name in theme_names()]
    assert len({theme.colours for theme in themes}) == len(themes) >= 24
    assert load_theme().name == DEFAULT_THEME


def test_terminal_uses_only_the_terminals_colours():
    theme = load_theme("terminal")
    colours = astuple(theme.colours) + astuple(theme.code) + astuple(theme.diff)
    assert all(colour.startswith("ansi_") for colour in colours)


def test_a_users_theme_extends_a_builtin_whatever_its_case_and_line_ends(tmp_path):
    text = '\ufeffExtends = "NORD"\r\n\r\n[Colours]\r\nAccent = "#FF00AA"\r\n'
    (tmp_path / "Mine.TOML").write_bytes(text.encode())
    (tmp_path / "._Mine.toml").write_bytes(b"\0")
    nord = load_theme("nord")

    assert set(theme_names(tmp_path)) - set(theme_names()) == {"mine"}
    assert load_theme(" MINE ", tmp_path) == replace(
        nord, name="mine", colours=replace(nord.colours, accent="#ff00aa")
    )


def test_a_users_theme_can_adjust_the_builtin_of_its_name(tmp_path):
    (tmp_path / "nord.toml").write_bytes(EXTENDS + b'code.comment = "ansi_green"')
    assert load_theme("nord", tmp_path).code.comment == "ansi_green"
    assert theme_names(tmp_path) == theme_names()


def test_a_missing_folder_holds_no_themes(tmp_path):
    assert theme_names(tmp_path / "absent") == theme_names()


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("Drakula", "Did you mean `dracula`?"),
        ("gruvbox", "Did you mean `gruvbox-dark` or `gruvbox-light`?"),
        ("", "Use one of: ayu-dark, "),
        ("../builtin/nord", "There is no theme"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(name, hint):
    with pytest.raises(UsageError) as caught:
        load_theme(name)
    assert hint in str(caught.value)


BROKEN = {
    "line 3": EXTENDS + b"[colours]\ntext = #ffffff\n",
    "line 2: `colours.text` must be a colour": EXTENDS + b'colours.text = "reddish"',
    "`diff.added` must be a colour": EXTENDS + b"diff.added = 7",
    "unknown key `keywrd`. Did you mean `keyword`?": EXTENDS + b'code.keywrd = ""',
    "Did you mean `colours`?": EXTENDS + b"[colors]",
    "`code` must be a table": EXTENDS + b"code = 1",
    "not a built-in theme. Did you mean `nord`?": b'extends = "nrod"',
    "lacks `colours`, `code`, `diff`. Add what is missing, or start": b"dark = true",
    "line 2: remove `name`": EXTENDS + b'name = "other"',
    "`dark` must be true or false": EXTENDS + b'dark = "yes"',
    "not UTF-8": "dark = true".encode("utf-16"),
    "over 65,536 bytes": b"#" * (MAX_THEME_BYTES + 1),
    "line 1: a key has over 32 parts": b"a." * 20_000 + b"a = 1",
    "nested too deeply": b"dark = " + b"[" * 5000,
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named_with_its_cause(tmp_path, cause):
    (tmp_path / "mine.toml").write_bytes(BROKEN[cause])
    with pytest.raises(UsageError) as caught:
        load_theme("mine", tmp_path)
    assert str(tmp_path / "mine.toml") in str(caught.value)
    assert cause in str(caught.value)
    assert load_theme("nord", tmp_path) == load_theme("nord")


def test_a_pipe_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "mine.toml")
    with pytest.raises(UsageError, match="not a file"):
        load_theme("mine", tmp_path)
