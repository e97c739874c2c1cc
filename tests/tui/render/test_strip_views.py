from textual.app import App

from themes.loader import load_theme
from tui.render.diff import Diff
from tui.render.views import CodeBlock, DiffBlock, MarkdownBlock, StripView

DIFF = """\
--- a/query.sql
+++ b/query.sql
@@ -9,3 +9,2 @@
--- a comment
 SELECT name
-FROM users LIMIT 10;
+FROM people LIMIT 10;
"""


class Host(App):
    def __init__(self, *views):
        super().__init__()
        self.views = views

    def compose(self):
        yield from self.views


def rows(view):
    return [view.render_line(y).text.rstrip(" ▐").strip() for y in range(view.size.height)]


async def test_views_are_as_tall_as_their_content_and_hide_nothing():
    theme = load_theme()
    views = (
        StripView(CodeBlock("echo \x1b[8m" + "x" * 40 + "\rls", "bash"), theme),
        StripView(DiffBlock(DIFF), theme),
        StripView(MarkdownBlock("# Plan\n\n- one"), theme),
        StripView(DiffBlock(""), theme),
    )
    async with Host(*views).run_test(size=(40, 24)):
        assert rows(views[0]) == [r"echo \x1b[8m" + "x" * 25, "x" * 15 + r"\rls"]
        assert rows(views[1]) == [
            "query.sql",
            "9 - -- a comment",
            "9   SELECT name",
            "11 - FROM users LIMIT 10;",
            "10 + FROM people LIMIT 10;",
        ]
        assert rows(views[2]) == ["Plan", "", "• one"]


async def test_a_long_view_starts_at_the_top_and_scrolls():
    view = StripView(CodeBlock("\n".join(f"line{n}" for n in range(500)), "nonsense"), load_theme())
    async with Host(view).run_test(size=(40, 20)):
        assert rows(view) == [f"line{n}" for n in range(12)]
        view.page(1)
        view.scroll_rows(1)
        assert rows(view)[0] == "line11"
        view.to_bottom()
        assert rows(view)[-1] == "line499"


def test_only_the_changed_words_are_marked():
    lines = Diff(DIFF, str, name_files=False).lines(0, 9, wide=False)
    marked = [(text, ink.on) for line in lines for text, ink in line.spans if ink.on]
    assert marked == [("users", "removed_word"), ("people", "added_word")]


def test_a_changed_line_stands_beside_the_one_most_like_it():
    diff = Diff("@@ -1 +1,2 @@\n-total = a + b\n+# Why\n+total = a - b\n", str, name_files=False)
    rows = [line.text for line in diff.lines(0, 9, wide=True)]
    assert rows == ["\t# Why", "total = a + b\ttotal = a - b"]


async def test_a_change_without_lines_names_its_file():
    view = StripView(
        DiffBlock("diff --git a/run b/run\nold mode 100644\nnew mode 100755\n"), load_theme()
    )
    async with Host(view).run_test(size=(40, 24)):
        assert rows(view)[-1] == "new mode 100755: run"
