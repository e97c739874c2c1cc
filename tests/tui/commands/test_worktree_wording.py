import pytest

from engine.worktrees.progress import Progress
from tui.commands.worktree_wording import commit_subject, side_effects


def test_an_ignored_folder_stands_for_what_it_holds():
    work = Progress(None, None, 0, ignored=(".cache/", ".cache/a/", ".cache/b", ".cached"))
    assert side_effects(work, ()) == "Removing it deletes its ignored .cache/, .cached."


@pytest.mark.parametrize(
    ("title", "subject"),
    [
        ("Add it. Test it", "Add it. Test it"),
        ("Add it. Then te…", "Add it"),
        ("Add it and then te…", "Add it and then…"),
        ("エクスポートを…", "エクスポートを…"),
    ],
)
def test_a_commit_ends_in_no_half_word(title, subject):
    assert commit_subject(title) == subject
