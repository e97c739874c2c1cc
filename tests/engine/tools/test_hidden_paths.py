"""Files that a plain look at the folder would miss: in history, behind a new link, or ignored."""

import os
import shutil
import subprocess

import pytest


@pytest.fixture
def sh(project):
    start = "git init -q; git config user.name t; git config user.email t@example.com; "
    return lambda line: subprocess.run(start + line, shell=True, cwd=project, check=True)


async def test_git_asks_before_showing_a_denied_file_from_history(tools, sh):
    sh("mkdir src; echo 1 > src/a; echo x > payroll; git add .; git commit -qm one; rm payroll")
    driver = tools(deny=["read(payroll)"])
    assert await driver.outcome("bash", command="git diff") == "ask"
    sh("git commit -qam two")
    for line in ("git show", "git log -p", "git diff HEAD~1", "cd src && git show HEAD~1"):
        assert await driver.outcome("bash", command=line) == "ask", line
    for line in ("git diff", "git diff HEAD src", "git log --stat", "git show HEAD:src/a"):
        assert await driver.outcome("bash", command=line) == "allow", line
    assert await tools(deny=["read(.env)"]).outcome("bash", command="git log -p") == "allow"


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("ln -s locked x && echo hi > x/new", "deny"),
        ("ln -s ../locked/file src/ && tee src/file", "deny"),
        ("ln -s locked a; mv a b; touch b/new", "deny"),
        ("cp -l locked/file x; sed -i s/a/b/ x", "deny"),
        ("ln -s ~/.bashrc x; echo hi >> x", "ask"),
        ("ln -s .git/hooks h && cp a h/pre-commit", "ask"),
        ("ln -s src s && echo hi > s/new", "allow"),
        ("ln -s /usr/bin/env e && ls -l e", "allow"),
        ("mv a b && echo hi > b", "allow"),
    ],
)
async def test_a_link_that_the_line_makes_is_followed(tools, project, line, outcome):
    (project / "src").mkdir()
    assert await tools(deny=["edit(locked/**)"]).outcome("bash", "bypass", command=line) == outcome


@pytest.mark.parametrize("ripgrep", [True, False])
async def test_searches_find_tracked_files_and_utf_16(
    tools, sh, project, tmp_path, monkeypatch, ripgrep
):
    sh("mkdir out; printf 'out\\n*.log\\n' > .gitignore; echo needle | tee out/a out/b c.log d.log")
    sh("ln -s d.log l.log; touch gone.log; git add -f out/a c.log l.log gone.log; rm gone.log")
    (project / "wide").write_text("needle\r\n", "utf-16")
    if not ripgrep:
        os.symlink(shutil.which("git"), tmp_path / "git")
        monkeypatch.setenv("PATH", str(tmp_path))
    driver = tools()
    found = (await driver.run("grep", pattern="^needle$")).content
    assert found.split() == ["c.log:1:needle", "out/a:1:needle", "wide:1:needle"]
    assert (await driver.run("grep", pattern="needle", path="out")).content.count("out/a") == 1
    assert "regex parse error" in (await driver.run("grep", pattern="(")).content
    assert (await driver.run("glob", pattern="*.log")).content == "c.log"
