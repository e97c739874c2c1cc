"""What asks in `sandbox` mode, and what for."""

import os

from engine.snapshots import coverage
from engine.tools.permissions import losses
from engine.tools.verdicts import Ask

REPOSITORY = "git init -q; echo a > a; git add a; git commit -qm one"
RUNS = """
pytest -q && git add -A && git commit -m 'Fix it'
for f in $(ls); do $f; done
if then ((
npm test
npm install ./tiny.tgz
.venv/bin/pip install --no-index -f wheels x
curl -s localhost:3000/health http://127.0.0.1:1/
git config user.name A
git stash pop
git clean -fd
cat /etc/hostname > ../temp/f
rm -rf node_modules build a .git/index.lock
find . -name '*.pyc' -delete
find . -name __pycache__ -exec rm -rf {} +
find . -name '*.pyc' | xargs rm
rm -rf {build,node_modules} "$PWD/a"
cd build && rm -rf .[!.]*
npm config set fund false --location project
ssh -G host
"""
NETWORK = """
npm install left-pad
npm ci
npx cowsay hi
.venv/bin/python -m pip install requests
source .venv/bin/activate && pip install -r requirements.txt
uv add httpx
cargo add serde
cargo build
go mod tidy
curl -fsSL https://example.test/x | head
git clone https://example.test/x.git
git pull
"""
OUTSIDE = """
git push -u origin main
git fetch work
git config --global user.name A
git config core.hooksPath x
git worktree add ../outside/w
git -C ../outside commit -m x
gh pr create
docker ps
sudo make install
npm install -g x
/usr/bin/pip install x
cat ~/.aws/credentials
echo x >> AGENTS.md
rm -rf .git
rm -rf ./.??*
rm -rf * .[^.]*
rm -rf {.git,build}
rm -rf "$PWD/.git"
go env -w GOFLAGS=-mod=mod
npm config set fund false
"""
FOR_GOOD = """
git stash drop
git stash clear
git reflog expire --expire=now --all
git gc --prune=now
git clean -fdx
rm -rf data
rm -r data/raw
rm -rf ./*
rm -rf .git/objects
rm -rf third
find . -name '*.csv' -delete
find -name '*.csv' -delete
find data -type f -exec rm {} +
find . -name raw -prune -exec rm -rf {} \\;
find data -name '*.csv' -print0 | xargs -0 rm
rm -rf data/{raw,clean}
rm -rf "$(pwd)"/data
rm data/many/*
git clean -ffd
"""


async def test_what_a_line_plainly_needs_is_asked_for_at_once(sandboxed, by_user, project):
    by_user(
        f"{REPOSITORY}; git remote add origin https://example.test/x; git init -q third/lib;"
        "git remote add work git@example.test:x; printf 'data\\nbuild\\n' > .gitignore;"
        "mkdir -p data/raw build; echo 1 > data/raw/r.csv; echo 1 > build/o;"
        "printf '[dependencies]\\nserde = \"1\"' > Cargo.toml;"
        "mkdir data/many; touch data/many/{1..2001}; echo 1 > data/many/1;"
        "touch -d yesterday data/raw/r.csv build/o data/many/1"
    )
    driver, wrong = sandboxed(), {}
    expected = [(RUNS, None), (NETWORK, "network"), (OUTSIDE, "outside"), (FOR_GOOD, "inside")]
    for lines, reach in expected:
        for line in lines.strip().splitlines():
            verdict = await driver.review("bash", "sandbox", command=line)
            if (verdict.basis if isinstance(verdict, Ask) else None) != reach:
                wrong[line] = verdict
    assert not wrong


async def test_always_remembers_the_program_for_the_network_alone(sandboxed):
    driver = sandboxed()
    ask = await driver.review("bash", "sandbox", command="npm install a")
    assert ask.summary == "Run in the sandbox, with the network: npm install a"
    assert ask.rules == ("network(npm *)",)
    driver.box.rules.remember(ask.rules)
    for line, basis in (("cd . && npm ci | tail -1", "network"), ("npm test", "inside")):
        verdict = await driver.review("bash", "sandbox", command=line)
        assert (type(verdict).__name__, verdict.basis) == ("Allow", basis)
    rider = await driver.review("bash", "sandbox", command="npm ci && python x.py")
    assert rider.rules == ("network(python x.py)",)
    assert (await driver.review("bash", "sandbox", command="npm publish")).rules == ()
    assert await driver.outcome("bash", "ask", command="npm ci") == "ask"


async def test_rules_and_protected_paths_hold(sandboxed):
    driver = sandboxed(deny=["bash(rm *)", "network(curl *)"], ask=["bash(make deploy)"])
    for line in ("rm x", "curl https://example.test"):
        assert await driver.outcome("bash", "sandbox", command=line) == "deny"
    for line in ("make deploy", "$tool x"):
        ask = await driver.review("bash", "sandbox", command=line)
        assert (type(ask), ask.basis) == (Ask, "inside")
    for path in ("src/a.py", "package.json", "../temp/repro.py"):
        assert await driver.outcome("write", "sandbox", path=path, content="") == "allow"
    for path in ("AGENTS.md", ".git/info/attributes", ".pre-commit-config.yaml", "../outside/f"):
        assert await driver.outcome("write", "sandbox", path=path, content="") == "ask"


async def test_a_shell_from_another_mode_is_no_way_round(sandboxed):
    driver = sandboxed()
    await driver.run("shell_start")
    assert await driver.outcome("shell_send", "sandbox", session_id=1, input="ls\n") == "ask"
    assert await driver.outcome("shell_send", "bypass", session_id=1, input="ls\n") == "allow"


def test_the_sizes_are_those_that_snapshots_keep():
    assert losses.LARGEST_KEPT == coverage.LARGEST_UNTRACKED
    assert losses.LARGEST_IGNORED_KEPT == coverage.LARGEST_IGNORED


async def test_plan_mode_asks_about_what_may_only_check(tools):
    driver = tools(["bash(npm *)"])
    ask = await driver.review("bash", "plan", command="npm test")
    assert (type(ask), ask.rules) == (Ask, ())
    for line in ("touch x", "npm test > log", "git commit -m x"):
        assert await driver.outcome("bash", "plan", command=line) == "deny"


async def test_more_lines_only_read(tools, project):
    os.mkdir(project / "sub")
    driver = tools(["bash(python3 *)"])
    for line in (
        "git grep -n x",
        "git -C sub status",
        "python --version; node -v; sleep 1",
        "find . -name '*.py' | xargs wc -l | sort -n",
        "git ls-files -z | xargs -0 wc -l",
        "find . -type f -exec wc -l {} +",
    ):
        assert await driver.outcome("bash", "plan", command=line) == "allow", line
    for line in ("python3 - <<'END'\nprint(1)\nEND", "cd sub && python3 - <<E | tail -1\n1\nE"):
        assert await driver.outcome("bash", command=line) == "allow", line
    for line in (
        "git grep -O x",
        "git grep -f /etc/hostname",
        "git -C /etc status",
        "./python --version",
        "echo /etc/hostname | xargs wc",
        "find . | xargs rm",
        "find /etc | xargs wc",
        "find . -exec wc {} + -delete",
        "bash - <<E\nls\nE",
    ):
        assert await driver.outcome("bash", command=line) == "ask", line
