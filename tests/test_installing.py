"""How `make` picks a Python and its dependencies. `make wheels` asks the index about the rest."""

import os
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.tags import mac_platforms

ROOT = Path(__file__).parent.parent
# The real interpreter under another version number. It makes environments, and pip only reports.
PYTHON = """#!/bin/sh
case "$1 $2" in
"-m venv") rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
"-m pip") echo "pip {version} $*"; [ ! -e offline ] || exit 1
    printf '#!/bin/sh\\necho "tiller on {version} in $PWD"; cat' > .venv/bin/tiller
    chmod +x .venv/bin/tiller ;;
"-V ") echo Python {version} ;;
*) exec '{real}' -c "import sys, platform, sysconfig, importlib.util; sysconfig.get_config_vars()
sys.base_prefix = '/own'; sysconfig.get_config_vars()['CONFIG_ARGS'] = '{flags}'
sys.version_info = ({numbers}); platform.python_version = lambda: '{version}'; $3" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my checkout"
    for name in ("scripts", "engine", "tui", "themes", "path"):
        (folder / name).mkdir(parents=True)
    for name in ("pyproject.toml", "constraints.txt", "tiller_launcher.py"):
        (folder / name).touch()
    for name in ("Makefile", "scripts/install.sh", "scripts/dependencies.py"):
        shutil.copy(ROOT / name, folder / name)
    # Of the places that are searched, only the PATH and the home folder are the test's own.
    script = (folder / "scripts/install.sh").read_text()
    for place in ("/usr/bin/", "/opt/homebrew/", "/usr/local/", "/Library/"):
        script = script.replace(f" {place}", f" /nowhere{place}")
    (folder / "scripts/install.sh").write_text(script)
    for name in ("make", "sh", "cat", "find", "rm", "touch", "mkdir", "cp", "chmod", "ln"):
        (folder / "path" / name).symlink_to(shutil.which(name))
    return folder


def add_python(path, version, flags=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    numbers = version.replace(".", ", ")
    path.write_text(
        PYTHON.format(version=version, numbers=numbers, flags=flags, real=sys.executable)
    )
    path.chmod(0o755)
    return path


def make(checkout, *args):
    environ = {"PATH": str(checkout / "path"), "HOME": os.environ["HOME"]}
    options = {"cwd": checkout, "env": environ, "input": "piped", "text": True}
    return subprocess.run(["make", "run", *args], capture_output=True, **options)


def test_an_old_python_is_named_and_a_retry_works(checkout):
    old = add_python(checkout / "path/python3", "3.9.6")
    add_python(checkout / ".venv/bin/python", "3.9.6")
    done = make(checkout)
    assert done.returncode and "3.11 to 3.15" in done.stderr and "python3 is 3.9.6" in done.stderr
    assert f"PYTHON={old} is 3.9.6" in make(checkout, f"PYTHON={old}").stderr
    done = make(checkout, f"PYTHON={add_python(checkout / 'newer', '3.13.1')}")
    assert done.stdout == f"tiller on 3.13.1 in {checkout}\npiped"
    assert "--only-binary :all:" in done.stderr and "--quiet" not in done.stderr
    assert make(checkout).stderr == ""
    assert "3.12.0" in make(checkout, f"PYTHON={add_python(checkout / 'other', '3.12.0')}").stdout


@pytest.mark.parametrize("default", ["3.9.6", "3.16.0"])
@pytest.mark.parametrize("place", ["path/python3.12", "~/.pyenv/versions/3.12.4/bin/python3"])
def test_a_python_that_will_do_is_found(checkout, default, place):
    add_python(checkout / "path/python3", default)
    add_python(checkout / Path(place).expanduser(), "3.12.4")
    (folder := Path.home() / "my work").mkdir()
    assert make(checkout, "DIR=~/my work").stdout.startswith(f"tiller on 3.12.4 in {folder}\n")


def test_an_optimised_python_is_preferred(checkout):
    add_python(checkout / "path/python3", "3.13.1")
    add_python(checkout / "path/python3.12", "3.12.4", "--enable-optimizations")
    assert make(checkout).stdout.startswith("tiller on 3.12.4")


def test_install_says_when_the_command_is_off_the_path(checkout):
    add_python(checkout / "path/python3", "3.11.2")
    assert f"add {Path.home()}/.local/bin to your PATH" in make(checkout, "install").stdout
    assert "PATH" not in make(checkout, "install", f"BIN={checkout}/path").stdout


def test_a_failed_install_is_tried_again_and_a_moved_one_made_anew(checkout):
    add_python(checkout / "path/python3", "3.11.2")
    (checkout / "offline").touch()
    assert "not installed" in make(checkout).stderr
    (checkout / "offline").unlink()
    assert "Making" not in (done := make(checkout)).stderr and "tiller on" in done.stdout
    assert "Making" in make(checkout.rename(checkout.with_name("moved"))).stderr


@pytest.mark.parametrize(
    ("platforms", "model", "parser"),
    [
        (["manylinux_2_36_x86_64", "manylinux_2_28_x86_64"], True, "0.27"),
        (["musllinux_1_2_x86_64"], False, "0.27"),
        (["musllinux_1_2_aarch64"], False, "0.23"),
        (list(mac_platforms((12, 0), "x86_64")), False, "0.27"),
        (list(mac_platforms((15, 0), "arm64")), True, "0.27"),
    ],
)
def test_a_machine_is_given_only_what_has_wheels_for_it(platforms, model, parser):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    choose = runpy.run_path(ROOT / "scripts/dependencies.py")["dependencies"]
    chosen = " ".join(choose(project["tool"]["hatch"]["metadata"]["hooks"]["custom"], platforms))
    assert ("xllamacpp" in chosen) == model and f"tree-sitter=={parser}" in chosen
    assert "textual" in chosen
