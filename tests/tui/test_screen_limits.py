"""The screen's parts past their limits."""

import json

import pytest

from engine.errors import UsageError
from engine.faults import record
from engine.prompt.history import History
from kit.sizes import many_files, past, sparse
from themes.loader import load_theme
from tui.composer import files
from tui.render.code import highlight
from tui.render.markdown import Document


def spans(markdown):
    document = Document(markdown)
    return [s for part in range(len(document)) for line in document.lines(part) for s in line.spans]


@pytest.mark.parametrize("count", past(32))
def test_a_theme_with_an_endless_key_is_refused(tmp_path, count):
    (tmp_path / "mine.toml").write_text(".".join("a" * count) + " = 1")
    with pytest.raises(UsageError, match=r"mine\.toml, line 1.*over 32 parts"):
        load_theme("mine", tmp_path)


@pytest.mark.parametrize("count", past(1000))
def test_the_oldest_prompts_go(home, count):
    (home / "history.jsonl").write_text("\n".join(json.dumps(str(n)) for n in range(count)))
    assert History().entries() == [str(n) for n in range(count - 1000, count)]


@pytest.mark.parametrize("size", past(500_000, 10))
def test_a_huge_prompt_is_remembered_but_not_stored(size):
    history = History()
    history.add("x" * size)
    assert list(map(len, history.entries())) == [size] and History().entries() == []


def test_files_beyond_the_limit_are_not_suggested(project, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 20)
    index = files.FileIndex(many_files(project, 21))
    index.read()
    assert len(index.search("")) == 20


@pytest.mark.parametrize("level", ["> ", "- "])
@pytest.mark.parametrize("depth", past(40, 40))
def test_deep_markdown_is_plain_text(level, depth):
    assert "**deep**" in "".join(text for text, _ in spans(level * depth + "**deep**"))


@pytest.mark.parametrize("size", [1000, *past(1000)])
def test_a_long_line_of_code_is_not_highlighted(size):
    first, _ = highlight("import a\n" + "x" * size, "python")
    assert (len(first) > 1) == (size == 1000)


@pytest.mark.parametrize("size", [2000, *past(2000)])
def test_a_long_address_is_not_clickable(size):
    shown = spans(f"[here]({'http://a.test/'.ljust(size, 'x')})")
    assert "here" in shown[0][0] and any(ink.link for _, ink in shown) == (size == 2000)


@pytest.mark.parametrize("size", past(1_000_000))
def test_a_full_log_of_errors_loses_the_old_and_keeps_the_new_whole(size):
    path = sparse(record("first"), size)
    assert record("second") == path and path.read_text().splitlines()[1:] == ["second"]
