import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config.permissions import PermissionsConfig
from engine.config.sandbox import SandboxConfig
from engine.tools.permissions.policy import Policy
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.shell.analysis import analyse
from engine.tools.workspace import Workspace

READ_ONLY = [
    "ls && git status",
    'echo "a; b"',
    "ls -la src | head -n 3; pwd # rm x",
    "cat src/*.py 2>/dev/null | wc -l",
    "git --no-pager log --oneline -5 @{u}..HEAD 2>&1",
    "git diff HEAD~1 -- src",
    "cd src && cat ../notes.txt",
    "grep -rn '/api/v1$' src",
    "find . -name '*.py' -type f",
    "sed -n '1,20p' notes.txt",
    "timeout 5 ls \\\n  src",
    "bash -c 'ls; pwd'",
    "[ -f notes.txt ] && echo yes || echo no",
    "cat <<'EOF'\n$(touch x)\nEOF",
    "LC_ALL=C sort < notes.txt | uniq -c",
]
NOT_READ_ONLY = [
    "ls && touch x",
    "ls > x",
    "ls >& x",
    "ls $(touch x)",
    "find . -delete",
    "find . >/dev/null -delete",
    "find . -exec touch x \\;",
    "find *",
    "git -c core.pager=x log",
    "git diff --outp=x",
    "git branch -D main",
    "sort -ro x notes.txt",
    "uniq notes.txt x",
    "rg --pre ./x a",
    "sed -n '1w x' notes.txt",
    "printf -v PATH .",
    "./ls",
    "PATH=. ls",
    "PATH=.; ls",
    "for PATH in .; do ls; done",
    "env",
    "env A=1",
    "cat $FILE",
    "cat ../outside.txt",
    "cat ~/x",
    "cat ../*.txt",
    "cat {..,.}/outside.txt",
    "cat way-out",
    "cat way-*",
    "cat < ../outside.txt",
    "cd .. && ls",
    "cd src; cat ../outside.txt",
    "cd gone && ls <<E || cat ../outside.txt\nx\nE",
    "cd src <<E && cat a.py\nx\nE",
    "[ a > b ]",
    "ls (",
]
# Each runs `bad`.
HIDING = [
    "bad",
    "ok; bad x",
    "ok | bad",
    "ok $(bad)",
    'ok "`bad`"',
    "ok <(bad)",
    "b'a'\\d",
    "b\\\nad",
    "ok a\n\\bad x",
    "ok ${y:-`bad`}",
    "ok ${y:-$(bad)}",
    "ok \"${y:-'$(bad)'}\"",
    "ok `ok \\`bad\\``",
    "x=bad; $x",
    "{bad,x}",
    "$'b\\x61d'",
    "A=1 bad",
    "env A=1 bad",
    "env -S 'bad x'",
    "command bad",
    "time { bad; }",
    "time ! bad",
    "nice -n 1 timeout 5 bad",
    "echo x | xargs bad",
    "echo bad | xargs -I@ env @",
    "echo bad | xargs env",
    "echo bad | sh",
    "sh -c 'ok; bad'",
    "eval bad",
    "trap bad EXIT",
    "f() { bad; }; f",
    "find . -maxdepth 0 -exec bad {} +",
    "ok <<E\n  $(bad)\nE",
    "ok <<E\n`bad`\nE",
    "ok <<E && bad\nx\nE",
    "ok <<'E'\n E\nok '\nE\nbad\n'",
    "x='a[$(bad)]'; ok $((x))",
    "x='a[$(bad)]'; [[ $x -eq 1 ]]",
    "x='a[$(bad)]'; ((x))",
    "x='$(bad)'; ok ${x@P}",
    "test -v 'a[$(bad)]'",
    "ok >&'$(bad)'",
    "ok \\ #; bad",
    "ok $'\\\\'; bad #'",
    "A= bad",
    "case x in x) bad;; esac",
    "for i in $(bad); do ok; done",
]


@pytest.fixture(autouse=True)
def files(project):
    (project / "src").mkdir()
    for name in ("src/a.py", "notes.txt", "../outside.txt"):
        (project / name).write_text("text\n")
    (project / "way-out").symlink_to("../outside.txt")


@pytest.mark.parametrize("line", READ_ONLY)
async def test_read_only_lines_run_even_in_plan_mode(tools, line):
    assert await tools().outcome("bash", "plan", command=line) == "allow"


@pytest.mark.parametrize("line", NOT_READ_ONLY)
async def test_other_lines_ask(tools, line):
    assert await tools().outcome("bash", command=line) == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "touch x && sleep 25",
        "cp /dev/null x",
        "seq 3 | sort -r | tee out.txt",
        "for i in 1 2 3; do echo $i; sleep 0.1; done",
        "export A=1; python3 -c 'print(1)' > out.txt 2>&1 &",
        'while read -r x; do echo "$x"; done < notes.txt',
        "git add -A && git commit -m \"$(cat <<'EOF'\nIt's done\nEOF\n)\"",
        "mkdir -p a/b && cd a/b && echo hi > ../c",
    ],
)
async def test_ordinary_lines_run_in_bypass_despite_unrelated_deny_rules(tools, line):
    driver = tools(deny=["bash(rm *)", "bash(git push *)", "read(.env)"])
    assert await driver.outcome("bash", "bypass", command=line) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        "ls && rm x",
        "/bin/rm x",
        "sudo -u me rm x",
        "git -C src push origin",
        "cat .env",
        "cat .e*",
        "cd src && head ../.env",
        "wc < .env",
        "git show HEAD:.env",
        "cp .env x",
        "echo x > src/a.py",
        "echo x | tee src/a.py",
    ],
)
async def test_any_denied_part_denies_the_line(tools, project, line):
    (project / ".env").touch()
    driver = tools(["bash"], ["bash(rm *)", "bash(git push *)", "read(.env)", "edit(src/**)"])
    assert await driver.outcome("bash", "bypass", command=line) == "deny"


async def test_a_search_that_may_show_a_denied_file_asks(tools, project):
    (project / ".env").touch()
    (project / ".gitignore").write_text(".env\n")
    driver = tools(deny=["read(.env)"])
    assert await driver.outcome("bash", "bypass", command="grep -r KEY") == "ask"
    assert await driver.outcome("bash", "bypass", command="cat $x") == "ask"
    assert await driver.outcome("bash", command="grep -r KEY src; rg KEY; git diff") == "allow"


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("pytest -q tests", ("bash(pytest *)",)),
        ("git commit -m x && npm run build", ("bash(git commit *)", "bash(npm run build *)")),
        ("python -m pytest $x", ("bash(python -m pytest *)",)),
        ("rm 'a b'", ("bash(rm 'a b')",)),
        ("DEBUG=1 make test > src/log", ("edit(src/**)", "bash(DEBUG=1 make test *)")),
        ("rm *.txt", ()),
        ("$x", ()),
    ],
)
async def test_always_saves_narrow_rules_that_settle_the_ask(tools, line, rules):
    assert (await tools().review("bash", command=line)).rules == rules
    tools().box.rules.remember(rules)
    assert await tools().outcome("bash", command=line) == ("allow" if rules else "ask")


@pytest.fixture
def shell(project, tmp_path):
    """Says whether real bash runs the stub `bad`, and whether the rules would let it."""
    stubs, mark = tmp_path / "stubs", tmp_path / "ran"
    stubs.mkdir()
    for name, body in {"ok": "", "bad": f": > '{mark}'"}.items():
        (stubs / name).write_text(f"#!/bin/sh\n{body}\n")
        (stubs / name).chmod(0o755)
    environ = {"PATH": f"{stubs}:{os.defpath}", "HOME": str(project)}
    workspace = Workspace(project, environ, ())
    sandbox = Sandbox(workspace, SandboxConfig(enabled=False), ())
    policies = [
        Policy(workspace, Rulebook(workspace, config), mode, "bash", sandbox)
        for mode, config in {
            "ask": PermissionsConfig(allow=("bash(ok *)",)),
            "bypass": PermissionsConfig(deny=("bash(bad *)",)),
        }.items()
    ]

    class Shell:
        def permits(self, line):
            return any(policy.judge(analyse(line, workspace)) == [] for policy in policies)

        def runs_bad(self, line):
            mark.unlink(missing_ok=True)
            argv = [shutil.which("bash"), "-c", line]
            subprocess.run(argv, cwd=project, env=environ, input=b"", capture_output=True)
            return mark.exists()

    return Shell()


@pytest.mark.parametrize("line", HIDING)
def test_a_hidden_command_never_slips_past(shell, line):
    assert shell.runs_bad(line)
    assert not shell.permits(line)


PIECES = [*" \n;|'\"`\\#(){}$=", " ", "ok ", " bad ", "bad", "$(", "${x:-", " && ", "\\\n", "env "]
PIECES += [" <<E\n", "\nE\n", " >f ", "x=", "$x", "! ", "[ ", " ]", "eval ", " <<< "]
noise = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
SHAPES = ["ok '{}'", 'ok "{}"', "ok $({})", "{}; ok", "ok #{}", "ok <<'E'\n{}\nE", "ok {}", "({})"]
lines = st.recursive(
    st.sampled_from(["bad", "ok bad", "ok"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(SHAPES), inner)
        | st.tuples(inner, noise, inner, noise).map("".join)
    ),
    max_leaves=4,
)


@given(st.lists(lines, min_size=8, max_size=8))
def test_nothing_runs_that_the_rules_would_not_allow(shell, batch):
    for line in batch:
        assert not (shell.permits(line) and shell.runs_bad(line)), line


@pytest.mark.parametrize("piece", ["{,", "[:", "$(", "&& ls ", "a/", ";cd a"])
async def test_a_monstrous_line_still_gets_a_verdict(tools, piece):
    assert await tools().outcome("bash", command=f"touch x {piece * 15_000}") == "ask"


@pytest.mark.parametrize("wrapper", ["env ", "eval "])
@pytest.mark.parametrize(("depth", "outcome"), [(8, "allow"), (9, "ask"), (2000, "ask")])
async def test_commands_nest_only_so_deep(tools, wrapper, depth, outcome):
    assert await tools().outcome("bash", command=f"{wrapper * depth}ls") == outcome


@pytest.mark.parametrize(
    "words", ["log --binary", "log --remerge-diff", "log --check", "status --v"]
)
async def test_git_options_that_print_files_ask_like_a_diff(tools, project, words):
    (project / ".env").touch()
    assert await tools(deny=["read(.env)"]).outcome("bash", command=f"git {words}") == "ask"
