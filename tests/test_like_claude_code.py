"""Tiller's side of `bench.moving_in`, against what Claude Code did when that was last recorded."""

import json
import sys

import pytest

from kit.claude_cases import CASES, MEANT
from kit.claude_folders import RECORD, Folder, differences
from tui.cli import main

THEIRS = json.loads(RECORD.read_text("utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_the_same_folder_gives_the_same_outcome(name, tmp_path, serve, monkeypatch):
    folder = Folder(CASES[name], tmp_path.resolve(), for_tiller=True)
    folder.put(CASES[name].prepared)
    monkeypatch.chdir(folder.project)
    monkeypatch.setenv("HOME", str(folder.home))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-key")
    monkeypatch.setattr(sys, "stdin", None)
    model = serve(folder.script)
    main(folder.tillers_arguments(model.url))
    assert not any(request.problems for request in model.requests)
    assert differences(THEIRS[name], folder.outcome(model.requests)) == MEANT.get(name, ([], []))
