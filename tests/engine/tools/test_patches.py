"""`apply_patch`. The files in `AS_CODEX` and the refusals in `REFUSED` are Codex 0.177's."""

import errno
import os

import pytest

from engine import writing
from engine.tools.patch.language import patch_in

U = "*** Update File: f\n"
AS_CODEX = {
    "context": ({"f": "a\nb\nc\n"}, U + "@@\n a\n-b\n+B\n c", {"f": "a\nB\nc\n"}),
    "no @@": ({"f": "a\nb\n"}, U + "-a\n+A", {"f": "A\nb\n"}),
    "first match": ({"f": "a\na\n"}, U + "@@\n-a\n+A", {"f": "A\na\n"}),
    "after a place": ({"f": "x\na\ny\na\n"}, U + "@@ y\n-a\n+A", {"f": "x\na\ny\nA\n"}),
    "exact before loose": ({"f": " a\na \na\n"}, U + "@@\n-a\n+A", {"f": " a\na \nA\n"}),
    "end before indent": ({"f": " a\na \n"}, U + "@@\n-a\n+A", {"f": " a\nA\n"}),
    "loose context stays": ({"f": "  a  \nb\n"}, U + "@@\n a\n-b\n+B", {"f": "  a  \nB\n"}),
    "typography": ({"f": "it’s—\u00a0x\nb\n"}, U + "@@\n it's- x\n-b", {"f": "it’s—\u00a0x\n"}),
    "end of file": ({"f": "a\nb\na\n"}, U + "@@\n-a\n+A\n*** End of File", {"f": "a\nb\nA\n"}),
    "only additions": ({"f": "a\nb\n\n"}, U + "@@ a\n+X", {"f": "a\nb\n\nX\n"}),
    "additions, then a change": ({"f": "a\n"}, U + "@@\n+b\n@@\n-a\n+A", {"f": "A\nb\n"}),
    "final newline": ({"f": "a\nb"}, U + "@@\n-a\n+A", {"f": "A\nb\n"}),
    "emptied": ({"f": "a\n"}, U + "@@\n-a", {"f": ""}),
    "empty": ({"f": ""}, U + "@@\n+a", {"f": "a\n"}),
    "bare blank context": ({"f": "a\n\nb\n"}, U + "@@\n a\n\n-b\n+B", {"f": "a\n\nB\n"}),
    "blank between": ({"f": "a\nb\n"}, U + "@@\n-a\n+A\n\n@@\n-b\n+B", {"f": "A\nB\n"}),
    "blank at the end": ({"f": "a\nb\n"}, U + "@@\n-b\n+B\n", {"f": "a\nB\n"}),
    "CRLF": ({"f": "a\r\nb\r\n"}, U + "@@\n a\n-b\n+B\n+C", {"f": "a\r\nB\r\nC\r\n"}),
    "CR": ({"f": "a\rb\r"}, U + "@@\n-b\n+B", {"f": "a\rB\r"}),
    "mixed": ({"f": "a\r\nb\nc\nd"}, U + "@@\n b\n-c\n+C", {"f": "a\r\nb\nC\r\nd\r\n"}),
    "a CRLF patch": ({}, "*** Add File: f\r\n+x\r", {"f": "x\n"}),
    "a marker": ({"f": "*** End Patch\na\n"}, U + " *** End Patch\n-a", {"f": "*** End Patch\n"}),
    "add": ({}, "*** Add File: d/e/f\n+a\n+", {"d/e/f": "a\n\n"}),
    "add nothing": ({}, "*** Add File: f", {"f": ""}),
    "add over": ({"f": "a\r\n"}, "*** Add File: f\n+x", {"f": "x\n"}),
    "delete": ({"f": "\0"}, "*** Delete File: f", {}),
    "a file to a folder": ({"f": "a"}, "*** Delete File: f\n*** Add File: f/g\n+b", {"f/g": "b\n"}),
    "move": ({"f": "a"}, U + "*** Move to: d/g\n@@\n a", {"d/g": "a\n"}),
    "move over": ({"f": "a\n", "g": "x"}, U + "*** Move to: g\n@@\n-a\n+b", {"g": "b\n"}),
    "twice": ({"f": "a\n"}, f"{U}@@\n-a\n+b\n{U}@@\n-b\n+c", {"f": "c\n"}),
    "add, then update": ({}, f"*** Add File: f\n+a\n{U}@@\n-a\n+b", {"f": "b\n"}),
}
TEXT = "def one():\n    return 1\ndef two():\n    return 2\n"
REFUSED = {
    "": "Line 3 of the patch",
    "*** Update File: f": "without lines",
    U + "*** Move to: g": "give one of its lines as context",
    U + "@@ def one():\n@@     return 1\n+x": "one @@ line",
    U + "@@ -1,2 +1,2 @@\n def one():\n+x": "has line numbers",
    U + "@@ def two\n-    return 2": "3\tdef two():",
    U + "@@ def one():\n def one():\n+x": "do not repeat the @@ line",
    U + "@@\n-    return 2\n@@\n-    return 1": "Hunk 2 of f matches at line 2",
    U + "@@\n-    return 1\n*** End of File": "not at the end",
    U + "@@\n def two():\n-    return 3": "the file has `2` where you have `3`",
    U + "@@\n-    return 1\ndef two():": "begins with a space",
    "*** Add File: g\n+a\n\n+b": "even an empty one",
    "*** Delete File: ff": "ff does not exist",
    "*** Update File: F\n@@\n+a": "Did you mean f?",
    "*** Delete File: .": "is a folder",
    "*** Rename File: f": "expected `*** Add File: PATH`",
}


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def make(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())


def contents(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}


@pytest.mark.parametrize("case", AS_CODEX)
async def test_a_patch_leaves_the_files_that_codex_leaves(tools, project, case):
    before, body, after = AS_CODEX[case]
    make(project, before)
    result = await tools().run("apply_patch", input=patch(body))
    assert not result.is_error, result.content
    assert contents(project) == after


@pytest.mark.parametrize("body", REFUSED)
async def test_a_refused_patch_says_how_to_mend_it_and_changes_nothing(tools, project, body):
    make(project, {"f": TEXT, "old": ""})
    result = await tools().run("apply_patch", input=patch(f"*** Delete File: old\n{body}"))
    assert result.is_error and REFUSED[body] in result.content
    assert contents(project) == {"f": TEXT, "old": ""}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfA\n"),
        (b"a\n# M\xfcller\n", b"A\n# M\xfcller\n"),
        ("a\r\né\r\n".encode("utf-16"), "A\r\né\r\n".encode("utf-16")),
    ],
)
async def test_a_file_keeps_its_encoding(tools, project, before, after):
    (project / "f").write_bytes(before)
    await tools().run("apply_patch", input=patch(U + "@@\n-a\n+A"))
    assert (project / "f").read_bytes() == after


async def test_a_move_keeps_the_mode_and_onto_itself_keeps_the_file(tools, project):
    make(project, {"f": "a\n"})
    (project / "f").chmod(0o750)
    for goal in ("./f", "g"):
        await tools().run("apply_patch", input=patch(f"{U}*** Move to: {goal}\n@@\n+b"))
    assert contents(project) == {"g": "a\nb\nb\n"}
    assert (project / "g").stat().st_mode & 0o777 == 0o750


async def test_a_link_is_followed_to_change_it_but_not_to_remove_it(tools, project):
    make(project, {"t": "a\n"})
    (project / "f").symlink_to("t")
    await tools().run("apply_patch", input=patch(U + "@@\n-a\n+A"))
    assert (project / "f").is_symlink()
    await tools().run("apply_patch", input=patch("*** Delete File: f"))
    assert contents(project) == {"t": "A\n"}
    (project / "../outside").symlink_to(project / "t")
    removal = patch("*** Delete File: ../outside")
    assert await tools().outcome("apply_patch", "edit", input=removal) == "ask"


async def test_a_write_that_fails_undoes_those_before_it(tools, project, monkeypatch):
    def write_file(path, content, write=writing.write_file, **how):
        if path.name == "last":
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        write(path, content, **how)

    monkeypatch.setattr(writing, "write_file", write_file)
    make(project, before := {"f": "a\n", "gone": "x"})
    inode = (project / "gone").stat().st_ino
    body = f"*** Delete File: gone\n{U}-a\n+b\n*** Add File: d/new\n+n\n*** Add File: last\n+l"
    result = await tools().run("apply_patch", input=patch(body))
    assert result.content == "No file was changed. No space left on device: last."
    assert contents(project) == before and sorted(os.listdir(project)) == ["f", "gone"]
    assert (project / "gone").stat().st_ino == inode


@pytest.mark.parametrize(
    ("rules", "mode", "body", "outcome"),
    [
        ({}, "ask", U + "+b", "ask"),
        ({}, "edit", U + "*** Move to: g\n+b", "allow"),
        ({}, "plan", "*** Delete File: f", "deny"),
        ({}, "edit", U + "*** Move to: ../g\n+b", "ask"),
        ({}, "bypass", "*** Add File: .git/hooks/pre-commit\n+x", "ask"),
        ({"allow": ["edit(f)"]}, "ask", U + "+b", "allow"),
        ({"allow": ["edit(f)"]}, "ask", U + "+b\n*** Add File: g", "ask"),
        ({"allow": ["bash"]}, "ask", U + "+b", "ask"),
        ({"deny": ["edit(g)"]}, "bypass", U + "*** Move to: g\n+b", "deny"),
        ({"deny": ["edit(f)"]}, "bypass", "*** Delete File: f", "deny"),
        ({"deny": ["read(f)"]}, "bypass", U + "*** Move to: g\n+b", "deny"),
        ({"deny": ["edit"]}, "bypass", U + "+b", "deny"),
        ({"deny": ["write"]}, "bypass", "*** Add File: g", "deny"),
    ],
)
async def test_rules_and_modes_bind_both_forms(tools, project, rules, mode, body, outcome):
    make(project, {"f": "a\n"})
    driver, line = tools(**rules), f"apply_patch <<'EOF'\n{patch(body)}EOF"
    assert await driver.outcome("apply_patch", mode, input=patch(body)) == outcome
    assert await driver.outcome("bash", mode, command=line) == outcome


async def test_what_changed_during_the_ask_is_not_patched(tools, project):
    make(project, {"f": "a\n"})
    ask = await tools().review("apply_patch", input=(both := patch(U + "+b\n*** Add File: g\n+c")))
    assert ask.summary == "Patch f, g" and "+b\n--- /dev/null\n+++ b/g" in ask.diff
    make(project, {"g": "mine"})
    assert (await tools().run("apply_patch", basis=ask.basis, input=both)).is_error
    assert contents(project) == {"f": "a\n", "g": "mine"}


async def test_a_mask_matches_its_secret_and_never_replaces_it(tools, project):
    make(project, {"f": f"key = {(secret := 'sk-0123456789abcdef')}\n"})
    driver, mask = tools(MY_API_KEY=secret), "«masked:MY_API_KEY»"
    result = await driver.run("apply_patch", input=patch(f"{U}-key = {mask}\n+KEY = {mask}"))
    assert secret not in result.diff and contents(project) == {"f": f"KEY = {secret}\n"}
    assert (await driver.run("apply_patch", input=patch(f"*** Add File: g\n+{mask}"))).is_error


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "cd d && apply_patch <<'EOF'\n{}EOF\n"},
        {"command": 'cd "d" && applypatch <<PATCH\n{}PATCH', "timeout": 5},
        {"command": "apply_patch '{}'", "workdir": "d"},
        {"command": 'apply_patch << "EOF"\n{}EOF', "working_directory": "d", "background": False},
    ],
)
async def test_a_shell_line_that_only_patches_is_the_tool(tools, project, arguments):
    (project / "d").mkdir()
    line = arguments["command"].format(patch("*** Add File: f\n+$HOME `x` \\n"))
    result = await tools().run("bash", **arguments | {"command": line})
    assert result.content == "Success. Updated the following files:\nA d/f"
    assert contents(project) == {"d/f": "$HOME `x` \\n\n"}


@pytest.mark.parametrize(
    "line",
    [
        "apply_patch <<EOF\n{}EOF\nls",
        "apply_patch <<EOF\n{}EOF\ncat <<EOF\nEOF",
        "apply_patch <<EOF && ls\n{}EOF",
        "ls; apply_patch <<EOF\n{}EOF",
        "cd $D && apply_patch <<EOF\n{}EOF",
    ],
)
def test_a_shell_line_that_does_more_is_not(line):
    assert patch_in(line.format(patch("*** Add File: f"))) is None
