import subprocess
import sys
from pathlib import Path

import pytest

from engine.errors import UsageError
from engine.protocol.views import Catalog, ExtraCommand, Point
from tui.commands import wording
from tui.commands.dispatch import complete, parse
from tui.commands.extras import all_commands
from tui.commands.menus import Choice, matching
from tui.commands.rewinding import outline
from tui.commands.table import BY_NAME, COMMANDS
from tui.keymap import Keymap

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("/HELP ", ("help", "")),
        ("/btw two\nlines", ("btw", "two\nlines")),
        ("/hlep", ("hlep", "")),
        ("/etc/hosts is wrong", None),
        ("/usr is full", None),
        ("/notes.txt", None),
        ("// a comment", None),
        ("/ 2 is half", None),
    ],
)
def test_commands_are_told_from_messages(text, parsed):
    assert parse(text) == parsed


def test_no_name_is_taken_twice():
    assert len(BY_NAME) == sum(1 + len(command.aliases) for command in COMMANDS)


def test_completion_puts_the_exact_name_first_and_offers_arguments():
    assert [each.value for each in complete("/mode")] == ["/mode", "/model"]
    assert [each.value for each in complete("/mode pl")] == ["/mode plan"]
    assert [each.label for each in complete("/trace ")] == ["on", "off"]
    assert [each.label for each in complete("/permissions ")] == ["forget"]
    assert not complete("/rename ")
    assert [each.value for each in complete("/cle")] == ["/clear"]
    assert not complete("/rename")[0].runs
    assert len(complete("/")) == len(COMMANDS)


def test_the_set_up_takes_a_built_ins_name_but_not_by_an_alias():
    own = (
        ExtraCommand("review", "The project's", "prompt"),
        ExtraCommand("kit:quit", "A plugin's", "prompt", aliases=("quit", "leave")),
    )
    commands = all_commands(Catalog(own))
    assert commands["review"].summary == "The project's"
    assert commands["tiller:review"].run is BY_NAME["review"].run
    assert (commands["quit"], commands["leave"].name) == (BY_NAME["quit"], "kit:quit")
    assert [each.value for each in complete("/revi", Catalog(own))] == ["/review", "/tiller:review"]


def test_matching_prefers_whole_words_to_scattered_letters():
    choices = [Choice(label, label) for label in ("Fix the parser", "Parse dates", "Cache CI")]
    assert [each.label for each in matching(choices, "PARSE")] == ["Parse dates", "Fix the parser"]
    assert [each.label for each in matching(choices, "fxprs")] == ["Fix the parser"]


def test_the_tree_indents_only_where_it_forks():
    parents = {"a": None, "b": "a", "c": "b", "d": "a", "e": "d"}
    points = [Point(entry_id=id, parent_id=parent, text=id) for id, parent in parents.items()]
    drawn = [lines + point.text for lines, point in outline(points)]
    assert drawn == ["a", "├ b", "│ c", "└ d", "  e"]


def test_token_counts_stay_short():
    counts = (999, 1000, 128_000, 999_600, 1_048_576)
    assert [wording.tokens(count) for count in counts] == ["999", "1k", "128k", "1M", "1.05M"]


def test_keys_can_be_rebound():
    keymap = Keymap({"Find": "F2, Shift+Ctrl+K"})
    assert keymap.action("f2") == keymap.action("ctrl+shift+k") == "find"
    assert keymap.action("ctrl+f") is None
    assert keymap.label("find") == "F2"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"fnid": "f2"}, "no action 'fnid'"),
        ({"find": "ctrl+t"}, "both todos and find"),
        ({"find": "f"}, "cannot bind find"),
        ({"send": ""}, "without a key"),
    ],
)
def test_bad_bindings_are_named(keys, complaint):
    with pytest.raises(UsageError, match=complaint):
        Keymap(keys)


def test_commands_need_no_textual():
    code = "import sys, tui.commands.dispatch; sys.exit('textual' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_the_manual_is_up_to_date():
    subprocess.run([sys.executable, ROOT / "scripts/reference.py", "--check"], check=True)
