import json
import subprocess
import sys

import pytest

from engine.log import files
from engine.log.store import SessionLog
from engine.protocol.entries import Header, HeaderWritten, ItemAdded, Renamed
from engine.protocol.items import UserItem
from tui.cli import main


@pytest.fixture(autouse=True)
def stored(home):
    for id, name in (("abc1", "Parser\x1b]0;title\x07 work"), ("def2", "Docs")):
        log = SessionLog(id)
        log.append(HeaderWritten(Header(format_version=1, session_id=id, cwd="/gone")))
        log.append(ItemAdded(UserItem(f"tidy up {id} \x1b[2Jplease")))
        log.append(Renamed(name))
        log.close()


@pytest.fixture
def tiller(capsys):
    return lambda *argv: (main(list(argv)), *capsys.readouterr())


def test_the_list_is_safe_for_a_terminal(tiller):
    for argv in ((), ("tidy",)):
        status, out, _ = tiller("sessions", *argv)
        assert status == 0
        assert "Parser work" in out
        assert "\x1b" not in out


def test_search_as_json(tiller):
    (row,) = json.loads(tiller("sessions", "tidy", "--json", "def")[1])
    assert (row["id"], row["name"], row["cwd"]) == ("def2", "Docs", "/gone")
    assert tiller("sessions", "absent", "--json")[1] == "[]\n"
    assert tiller("sessions", "absent") == (0, "", "No session has all those words.\n")


def test_delete_by_name(tiller):
    assert tiller("sessions", "--delete", "docs", "extra")[0] == 2
    assert tiller("sessions", "--delete", "")[0] == 2
    assert tiller("sessions", "--delete", "docs")[:2] == (0, "Deleted session def2.\n")
    assert not files.log_path("def2").exists()


def test_export_to_stdout_or_a_new_file(tiller, project):
    assert tiller("export", "def")[1].startswith("# Docs\n")
    page = project / "out.HTML"
    assert tiller("export", "Docs", "-o", str(page))[0] == 0
    status, _, error = tiller("export", "Docs", "--format", "jsonl", "-o", str(page))
    assert (status, "File exists" in error) == (1, True)
    assert page.read_text().startswith("<!doctype html>")
    assert tiller("export", "nobody")[0] == 2


def test_listing_imports_nothing_heavy():
    script = "import sys; from tui.cli import main; main(['sessions']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-P", "-c", script], text=True)
    assert "def2" in out
    assert not {"asyncio", "textual", "rich", "sqlite3", "markdown_it"} & set(out.split())
