"""What several instances save at one moment is all there afterwards."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from engine.config.choices import load_choices, save_choice
from engine.config.permissions import PermissionsConfig
from engine.extensions.trust import grant_trust
from engine.prompt import history
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.workspace import Workspace

COUNT = 5


def at_once(work):
    """Threads stand for processes here: each opens the lock's file for itself."""
    barrier = Barrier(COUNT)

    def run(number):
        barrier.wait()
        work(number)

    with ThreadPoolExecutor(COUNT) as pool:
        list(pool.map(run, range(COUNT)))


def test_always_rules_are_all_saved_and_all_forgotten(project):
    workspace = Workspace(project, os.environ, ())
    books = [Rulebook(workspace, PermissionsConfig()) for _ in range(COUNT)]
    old, new = ([f"bash({word} {n})" for n in range(COUNT)] for word in ("old", "new"))

    def saved():
        return sorted(rule.text for rule in Rulebook(workspace, PermissionsConfig()).allow)

    at_once(lambda n: books[n].remember([old[n]]))
    assert saved() == old
    at_once(lambda n: (books[n].forget(old[n]), books[n].remember([new[n]])))
    assert saved() == new


def test_trust_and_other_choices_are_all_saved(project):
    at_once(lambda n: (grant_trust(project / str(n), f"d{n}"), save_choice(f"k{n}", value=n)))
    choices = load_choices()
    assert sorted(choices.pop("trusted").values()) == [f"d{n}" for n in range(COUNT)]
    assert choices == {f"k{n}": n for n in range(COUNT)}


def test_trimming_the_history_loses_no_new_prompt(home, monkeypatch):
    monkeypatch.setattr(history, "MAX_FILE_BYTES", 4000)
    for _ in range(20):
        (home / "history.jsonl").write_text('\n"old"' * 1000)
        at_once(lambda n: history.History().add(f"new {n}"))
        assert sorted(history.History().entries()) == [*(f"new {n}" for n in range(COUNT)), "old"]
