import subprocess

import pytest

from engine.config.loop import LoopConfig
from engine.errors import UsageError
from engine.loop.routing import matches
from engine.loop.spec import make_spec
from engine.loop.worktree import enter_worktree
from engine.protocol.loop import LoopOptions

RALPH = """
cli:
  backend: claude
event_loop:
  max_iterations: 7
  starting_event: build.task
  checkpoint_interval: 5
memories:
  enabled: true
hats:
  builder:
    name: Builder
    triggers: ["build.task"]
    timeout: 3
    instructions: |
      Build it.
      Then ralph emit build.done
"""


def spec_in(folder, trusted=False, **options):
    return make_spec(folder, LoopOptions(**options), LoopConfig(), trusted=trusted)


@pytest.mark.parametrize(
    "dress", [str, lambda text: "\ufeff\r\n\r\n" + text.replace("\n", "\r\n") + "\r\n\r\n"]
)
def test_ralphs_files_are_read_however_they_were_saved(project, dress):
    (project / "ralph.yml").write_bytes(dress(RALPH).encode())
    (project / "PROMPT.md").write_bytes(dress("One\nTwo\n").encode())
    spec, notices = spec_in(project)
    assert (spec.objective, spec.max_iterations, spec.backend) == ("One\nTwo", 7, None)
    assert spec.hats[1].instructions == "Build it.\nThen tiller emit build.done\n"
    ignored = {notice.split("`")[1] for notice in notices}
    assert ignored == {
        "cli.backend",
        "event_loop.checkpoint_interval",
        "memories",
        "hats.builder.timeout",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ralph.yml", "cli: {backend: custom, command: agent, args: [-n, 1], prompt_flag: -p}"),
        ("ralph.yml", "hats: {a: {backend: {command: agent}}}"),
        ("loop.toml", 'check = "make"'),
        ("loop.toml", 'prompt_file = "../secret"'),
    ],
)
def test_a_found_file_needs_a_yes_to_run_or_send_anything(project, name, text):
    for path in (project / "PROMPT.md", project.parent / "secret"):
        path.write_text("Go")
    (project / name).write_text(text)
    with pytest.raises(UsageError, match="--trust"):
        spec_in(project)
    assert spec_in(project, trusted=True) == spec_in(project, config=name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hats: {a: {triggers: [x]}, b: {triggers: [x]}}", "both take"),
        ("hats: {a: {triggers: [task.start]}}", "coordinator"),
        ("hats: [a]", "mapping"),
        ("hats: {", "not valid YAML"),
        ("event_loop: {max_iterations: many}", "max_iterations"),
        pytest.param("[" * 50_000, "nested", id="deep"),
        pytest.param("#" * 1_000_001, "bytes", id="large"),
    ],
)
def test_mistakes_are_named(project, text, words):
    (project / "ralph.yml").write_text(text)
    with pytest.raises(UsageError, match=words):
        spec_in(project, objective="Go")


@pytest.mark.parametrize("preset", ["build", "FIX"])
def test_a_preset_starts_at_one_of_its_hats(project, preset):
    spec, _ = spec_in(project, objective="Go", preset=preset)
    assert spec.starting_event in spec.hats[1].triggers


def test_a_star_is_one_segment():
    assert matches("a.*", "a.b") and not matches("a.*", "a.b.c") and not matches("a.*", "a")


def test_a_worktree_is_made_once_and_finds_the_uncommitted_objective(project):
    with pytest.raises(UsageError, match="git repository"):
        enter_worktree(project, "one")
    script = "git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m first"
    subprocess.run(script, shell=True, cwd=project, check=True)
    (project / "PROMPT.md").write_text("Go")
    tree = enter_worktree(project, "one")
    assert tree == enter_worktree(project, "one") != enter_worktree(project, None)
    assert spec_in(tree)[0].objective == "Go"
    assert subprocess.check_output(["git", "status", "-s"], cwd=project) == b"?? PROMPT.md\n"
    with pytest.raises(UsageError, match="cannot name"):
        enter_worktree(project, "../out")
