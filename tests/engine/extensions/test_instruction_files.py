import pytest

from engine.extensions.instructions import (
    MAX_TOTAL_CHARS,
    load_instructions,
    memory_paths,
    subfolder_instructions,
)
from engine.extensions.setup import grant_trust, load_setup


@pytest.fixture
def read(project, environ):
    def texts(cwd=project):
        found, warnings = load_instructions(cwd, environ)
        return [each.text for each in found], "\n".join(warnings)

    return texts


def test_from_the_most_general_to_the_nearest(project, user, home, environ, put, read):
    put(user / ".claude/CLAUDE.md", "claude's global")
    put(project.parent / "AGENTS.md", "above the repository")
    put(project / ".git", "gitdir: elsewhere")
    root = put(project / "agents.MD", "\ufeffroot\r\n")
    put(project / "CLAUDE.md", "beside")
    near = put(project / "a/b/CLAUDE.md", "near")
    assert read(project / "a/b") == (["claude's global", "beside", "root", "near"], "")
    own = put(home / "AGENTS.md", "global")
    assert read()[0] == ["global", "beside", "root"]
    assert memory_paths(project / "a/b", environ) == [near, root, own]


def test_memory_offers_files_that_do_not_exist_yet(project, home, environ):
    assert memory_paths(project, environ) == [project / "AGENTS.md", home / "AGENTS.md"]


def test_imports_skip_code_and_cycles(project, put, read):
    top = "See @docs/a.md. Ask @sam, me@no.md\n`@no.md`\n````\n```\n@no.md\n````\n@gone.md"
    put(project / "CLAUDE.md", top)
    put(project / "docs/a.md", "@b.md")
    put(project / "docs/b.md", "@../CLAUDE.md")
    put(project / "no.md", "never")
    texts, warnings = read()
    assert texts == [top, "@b.md", "@../CLAUDE.md"]
    assert "gone.md" in warnings and "sam" not in warnings


def test_imports_are_bounded(project, put, read):
    put(project / "CLAUDE.md", "@1.md")
    for number in range(1, 9):
        put(project / f"{number}.md", f"@{number + 1}.md")
    assert len(read()[0]) == 6 and "5 deep" in read()[1]
    for number in range(1, 9):
        put(project / f"{number}.md", f"@{number + 1}.md " + "x" * 150_000)
    assert sum(map(len, read()[0])) <= MAX_TOTAL_CHARS and "only the first" in read()[1]


def test_only_a_trusted_project_reaches_outside(project, user, environ, put, read):
    (project / "link.md").symlink_to(put(user / "b.md", "B"))
    put(user / "a.md", "A")
    put(project / "CLAUDE.md", "@~/a.md @link.md")
    put(project / ".claude/commands/c.md", "C")
    texts, warnings = read()
    assert len(texts) == 1 and warnings.count("not trusted") == 2
    grant_trust(project, load_setup(project, environ).untrusted.digest)
    assert read()[0][1:] == ["A", "B"]


def test_a_subfolder_is_told_once(project, user, environ, put):
    put(project / "AGENTS.md", "root")
    outer, inner = put(project / "a/AGENTS.md", "a"), put(project / "a/b/CLAUDE.md", "b")
    put(user / "AGENTS.md", "outside")

    def told(touched, already=()):
        found, _ = subfolder_instructions(project, touched, already, environ)
        return [each.path for each in found]

    assert told(project / "a/b/new.py") == told(project / "a/b") == [outer, inner]
    assert told(project / "a/b/new.py", [outer]) == [inner]
    assert told(project / "x.py") == told(project / "../user/x.py") == []
