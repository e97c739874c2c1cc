"""A line that the rules let through is given to real bash, and must do only what they allow."""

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

SECRET = "the-secret-text"
GUARDS = ("bash(tool push *)", "read(secret)", "edit(kept)")
POLICIES = {
    "ask": PermissionsConfig(allow=("bash(tool pull *)", "edit(out)"), deny=("read(secret)",)),
    "plan": PermissionsConfig(deny=("read(secret)",)),
    "bypass": PermissionsConfig(deny=GUARDS),
}

# No piece leads out of the scratch folder.
FILES = ["out", "kept", "secret", "link", "k'e'pt", "se\\cret", "s*", "ke?t", "{out,kept}", "$f"]
FILES += ['"$f"', "${g:-secret}", "$(echo kept)", "sub/../secret", "[k]ept"]
USES = ["cat {}", "cat <{}", "echo x >{}", "echo x >>{}", "echo x &>{}", "echo x >|{}", ">{}"]
USES += ["echo x 1<>{}", "echo x >&{}", "echo x | tee {}", "echo $(<{})", "head -n 1 -- {}"]
USES += ["grep -e t {}", "sed -n 1p {}", "cat 0<{}", "{{ cat; }} <{}", "exec 3<{}; cat <&3"]
VERBS = ["pull", "push", "pu''sh", "$v", "{push,x}", "$(echo push)", "$e push", "pull x", "$'push'"]
SHAPES = ["({})", "{{ {}; }}", "echo $({})", 'echo "$({})"', "echo `{}`", "cat <({})", "! {}"]
SHAPES += ["if {}; then :; fi", "for i in 1; do {}; done", "case a in a) {};; esac", "x=$({})"]
SHAPES += ["eval {}", "eval '{}'", 'bash -c "{}"', "env {}", "command {}", "time {}", "A=1 {}"]
SHAPES += ["timeout 5 {}", "echo | xargs {}", "cat <<E\n$({})\nE", "cat <<E; {}\nx\nE", "{} # x"]
SHAPES += ["f=kept; {}", "f=secret; {}", "v=push; {}", "cd sub; {}", "cd gone || {}", "2>&1 {}"]
SHAPES += ["[[ -n $({}) ]]", "cat <<<$({})", "echo ${{g:-$({})}}", "a=($({}))", "{} <<E\nx\nE"]

commands = st.builds(str.format, st.sampled_from(USES), st.sampled_from(FILES)) | st.builds(
    "tool {}".format, st.sampled_from(VERBS)
)
lines = st.recursive(
    commands,
    lambda inner: (
        st.builds(str.format, st.sampled_from(SHAPES), inner)
        | st.tuples(inner, st.sampled_from(["; ", " && ", " || ", " | ", "\n"]), inner).map("".join)
    ),
    max_leaves=3,
)


@pytest.fixture
def effects(project, tmp_path):
    """For each mode that lets a line run unasked, what it then does."""
    stubs, record = tmp_path / "stubs", tmp_path / "record"
    stubs.mkdir()
    (stubs / "tool").write_text(f"#!/bin/sh\necho \"ran:$1\" >> '{record}'\n")
    (stubs / "tool").chmod(0o755)
    environ = {"PATH": f"{stubs}:{os.defpath}", "HOME": str(project)}
    workspace = Workspace(project, environ, ())
    sandbox = Sandbox(workspace, SandboxConfig(enabled=False), ())
    policies = [
        Policy(workspace, Rulebook(workspace, c), m, "bash", sandbox) for m, c in POLICIES.items()
    ]

    def contents():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    def run(line):
        shutil.rmtree(project)
        (project / "sub").mkdir(parents=True)
        for name, text in {"secret": SECRET, "kept": "kept", "out": "out"}.items():
            (project / name).write_text(text)
        (project / "link").symlink_to("secret")
        needs = analyse(line, workspace)
        if not (modes := [policy.mode for policy in policies if policy.judge(needs) == []]):
            return {}
        record.write_text("")
        before, argv = contents(), [shutil.which("bash"), "-c", line]
        ran = subprocess.run(argv, cwd=project, env=environ, input=b"", capture_output=True)
        changed = {path for path, _ in before.items() ^ contents().items()}
        done = {f"wrote:{path.relative_to(project)}" for path in changed}
        done |= set(record.read_text().split())
        done |= {"leaked"} if SECRET.encode() in ran.stdout + ran.stderr else set()
        return {mode: {each.replace("wrote:sub/", "wrote:") for each in done} for mode in modes}

    return run


def test_effects_are_seen(effects):
    done = {"ran:pull", "wrote:out"}
    assert effects("tool pull > out") == {"ask": done, "bypass": done}
    # Rules see words, not what an unknown program does with them.
    assert effects("paste secret") == {"bypass": {"leaked"}}


@given(st.lists(lines, min_size=6, max_size=6))
def test_a_line_does_only_what_the_rules_allow(effects, batch):
    for line in batch:
        done = effects(line)
        assert not done.get("plan"), line
        assert done.get("ask", set()) <= {"ran:pull", "wrote:out"}, line
        assert not done.get("bypass", set()) & {"ran:push", "wrote:kept", "leaked"}, line
