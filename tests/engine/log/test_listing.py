import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import paths
from engine.deleting import delete_session
from engine.errors import TillerError
from engine.log import files
from engine.log.index import fulltext
from engine.log.listing import list_sessions, search_sessions, session_preview
from engine.log.replay import Lineage
from engine.log.store import SessionLog
from kit.hosting import eventually


def user(text, **more):
    return {"kind": "item", "item": {"type": "user", "text": text, **more}}


def reply(text, *blocks):
    item = {"type": "assistant", "blocks": [{"type": "text", "text": text}, *blocks]}
    return {"kind": "item", "item": item}


def rename(name):
    return {"kind": "rename", "name": name}


def line(payload):
    return json.dumps({"id": os.urandom(4).hex(), "payload": payload}).encode() + b"\n"


def write(id, *payloads, cwd="/gone", parent=None):
    header = {"format_version": 1, "session_id": id, "cwd": cwd, "parent_session_id": parent}
    paths.make_private(paths.sessions_dir())
    lines = map(line, [{"kind": "header", "header": header | {"model": "m"}}, *payloads])
    files.log_path(id).write_bytes(b"".join(lines))


def append(id, data):
    with files.log_path(id).open("ab") as file:
        file.write(data)


def found(query, cwd=None):
    return sorted(row.id for row in search_sessions(query, cwd))


def titles():
    return {row.id: row.title for row in list_sessions()}


def test_nothing_stored():
    assert list_sessions() == search_sessions("word") == session_preview("none") == []


def test_rows_are_newest_first_and_can_be_limited_to_a_folder():
    write("old", user("rules", synthetic="project"), user("fix\nthe bug"), reply("Done."), cwd="/a")
    write("new", user("other"), rename("First"), rename("Second"), cwd="/b")
    os.utime(files.log_path("old"), (1, 1))
    new, old = list_sessions()
    assert (new.id, new.name, new.title) == ("new", "Second", "Second")
    assert (old.title, old.messages, old.excerpt, old.model) == ("fix the bug", 2, "Done.", "m")
    assert list_sessions(Path("/a")) == [old]
    assert found("bug", Path("/b")) == []


def test_unused_sessions_are_hidden_and_forks_take_a_title():
    write("empty")
    write("drafted")
    write("parent", user("the start"))
    write("fork", parent="parent")
    write("grandchild", parent="fork")
    write("cycle", parent="cycle")
    assert "drafted" not in titles()
    files.draft_path("drafted").write_text("unsent")
    inherited = dict.fromkeys(("parent", "fork", "grandchild"), "the start")
    assert titles() == inherited | {"drafted": "", "cycle": ""}


def test_a_line_counts_once_however_it_arrives():
    write("s", user("first"))
    late = line(reply("zebra"))
    for piece, expected in ((late[:30], []), (late[30:-1], ["s"]), (b"\n", ["s"])):
        append("s", piece)
        assert found("zebra") == expected
        assert list_sessions()[0].messages == 1 + len(expected)
    assert found("first") == ["s"]


@pytest.mark.parametrize("text", ["b", "bravo", "bravo and a good deal more"])
def test_a_log_rewritten_in_place_is_read_again(text):
    write("s", user("alpha"))
    assert found("alpha") == ["s"]
    write("s", user(text))
    os.utime(files.log_path("s"), (5, 5))
    assert (found("alpha"), found("b"), titles()) == ([], ["s"], {"s": text})


def test_damage_and_foreign_line_endings_hide_nothing():
    write("s", user("half \ud83d pair"), {"kind": "future", "item": 3})
    path = files.log_path("s")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    append("s", b"\0\0\xff\n[1]\n" + line(reply("survivor")) + b'{"id": "torn')
    files.log_path("junk").write_bytes(b"\xff" * 99)
    files.log_path("folder").mkdir()
    (row,) = search_sessions("survivor")
    assert (row.title, row.cwd, row.messages) == ("half \ufffd pair", "/gone", 2)


@pytest.mark.parametrize(
    ("query", "excerpt"),
    [
        ("REFACT", "Refactor"),
        ("cafe", "café"),
        ("cafe\u0301", "café"),
        ("東京", "私は東京に行く"),
        ("서울", "서울에서"),
        ("ПРИВ", "привет"),
        ("moonshot", "Moonshot"),
        ("src/parse_args.py", "src/parse_args.py"),
        ("segfault", "segfault"),
        ('"refactor" OR', "Refactor"),
    ],
)
def test_search_finds_text_and_shows_it(query, excerpt):
    call = {"type": "tool_use", "id": "c", "name": "read", "input": {"path": "src/parse_args.py"}}
    results = [{"tool_use_id": "c", "content": "\x1b[31msegfault\x1b[0m"}]
    write(
        "s",
        user("Refactor or not the café " + "filler " * 2000 + "私は東京に行く 서울에서"),
        reply("привет", call),
        {"kind": "item", "item": {"type": "tool_results", "results": results}},
        rename("Moonshot"),
    )
    write("other", user("京東 or nothing"))
    (row,) = search_sessions(query)
    assert row.id == "s"
    assert excerpt in row.excerpt


@pytest.mark.parametrize(
    ("text", "query", "shown"),
    [
        ("the İSTANBUL office", "istan", "İSTANBUL"),
        ("une ÉCOLE", "ecole", "ÉCOLE"),
        ("an ecole", "école", "ecole"),
        ("ПРИВЕТ мир", "привет", "ПРИВЕТ"),
        ("私は東京に住む", "東京", "東京に住む"),
        ("unwrap() " + "x " * 200 + "wrap it", "wrap", "wrap it"),
        ("apple " + "x " * 200 + "pear and apple", "apple pear", "pear and apple"),
        ("see src/a_b.py", "a-b", "src/a_b.py"),
    ],
)
def test_an_excerpt_is_the_words_around_the_match(text, query, shown):
    write("s", user("filler " * 100 + text + " filler" * 100))
    (row,) = search_sessions(query)
    assert shown in row.excerpt
    assert len(row.excerpt) < 125
    assert row.excerpt.startswith(("…filler ", "…x "))
    assert row.excerpt.endswith(" filler…")


def test_a_rough_list_has_every_session_and_leaves_the_cache_alone():
    write("s", user("First words"), reply("Hi."), rename("Named later"))
    write("bare", rename("No prompt"))
    write("empty")
    rough = {row.id: (row.title, row.messages) for row in list_sessions(roughly=True)}
    assert rough == {"s": ("First words", 0), "bare": ("No prompt", 0)}
    exact = list_sessions()
    assert {(row.title, row.messages) for row in exact} == {("Named later", 2), ("No prompt", 0)}
    assert list_sessions(roughly=True) == exact
    append("empty", line(user("At last")))
    assert "At last" in [row.title for row in list_sessions(roughly=True)]


def test_every_word_is_needed_but_may_be_anywhere_in_the_session():
    write("both", user("apple"), reply("filler " * 2000), user("pear"))
    write("one", user("apple"))
    assert found("pear apple") == ["both"]


def test_any_text_is_a_query():
    write("s", user("plain"))
    assert found("plain") == ["s"]
    (index,) = paths.cache_dir().glob("*.sqlite")
    inode = index.stat().st_ino

    @given(st.text(st.sampled_from("a \"'*:^-+(){}\0\ud800東\u0301%;") | st.characters()))
    def search(query):
        search_sessions(query)
        assert index.stat().st_ino == inode

    search()


@pytest.mark.parametrize("spoil", [lambda data: b"junk" * 999, lambda data: data[: len(data) // 2]])
def test_a_damaged_or_deleted_cache_is_rebuilt(spoil):
    write("s", user("needle"))
    assert found("needle") == ["s"]
    for path in paths.cache_dir().iterdir():
        assert path.stat().st_mode & 0o077 == 0
        path.write_bytes(spoil(path.read_bytes()))
    assert found("needle") == ["s"]
    shutil.rmtree(paths.cache_dir())
    assert found("needle") == ["s"]


def test_an_unwritable_cache_only_costs_time():
    write("s", user("needle"))
    paths.cache_dir().write_text("a file in the folder's place")
    assert found("needle") == ["s"]
    delete_session("s")


def test_listing_does_not_wait_for_indexing():
    write("s", user("needle"))
    with ThreadPoolExecutor() as pool, fulltext._locked():
        assert len(pool.submit(list_sessions).result(timeout=30)) == 1


def test_searches_at_once_agree():
    for number in range(30):
        write(f"s{number}", user("needle"))
    with ThreadPoolExecutor(6) as pool:
        assert [len(ids) for ids in pool.map(found, ["needle"] * 6)] == [30] * 6


def test_the_preview_is_the_end_of_the_current_branch():
    write("s", *(user(f"{number} " + "x" * 30_000) for number in range(9)), reply("last"))
    preview = session_preview("s")
    assert [text.split()[0] for _, text in preview] == ["4", "5", "6", "7", "8", "last"]
    assert preview[-1] == ("assistant", "last")
    write("t", user("kept"), user("abandoned"), {"kind": "branch_move", "keep_items": 1})
    write("fork", parent="t")
    assert session_preview("t") == session_preview("fork") == [("user", "kept")]


def test_deleting_leaves_no_trace_of_the_text(home):
    write("s", user("xylophone"))
    write("s.2", user("neighbour"))
    files.draft_path("s").write_text("xylophone")
    assert found("xylophone") == ["s"]
    delete_session("s")
    assert not [p for p in home.rglob("*") if p.is_file() and b"xylophone" in p.read_bytes()]
    assert found("neighbour") == ["s.2"]
    with pytest.raises(TillerError, match="no session"):
        delete_session("s")


def test_an_ancestor_stays_for_as_long_as_a_fork_needs_it():
    write("a", user("root"))
    write("b", parent="a")
    write("c", parent="b")
    delete_session("a")
    delete_session("b")
    assert titles() == {"c": "root"}
    assert Lineage("c").replay().history.items[0].text == "root"
    delete_session("c")
    assert list(paths.sessions_dir().iterdir()) == []


def test_an_open_session_cannot_be_deleted():
    write("s", user("busy"))
    log = SessionLog.open("s")
    with pytest.raises(TillerError, match="Close it first"):
        delete_session("s")
    log.close()
    delete_session("s")


def test_an_excerpt_of_text_without_spaces_is_cut_by_length():
    write("s", user("0," * 2000))
    (row,) = search_sessions("0")
    assert row.excerpt == "0," * 45 + "…"


def test_a_search_finds_the_index_built_ahead(monkeypatch):
    write("a", user("apples"))
    write("b", user("pears"))
    monkeypatch.setattr(fulltext, "_WORTH_A_PROCESS", 0)
    fulltext.build_ahead()
    eventually(lambda: fulltext._index_path().exists() and not fulltext._builder.locked())
    monkeypatch.setattr(fulltext, "_index", None)
    assert [row.id for row in search_sessions("pears")] == ["b"]
