"""Checks that every supported platform and Python installs from pinned wheels alone.

Run it with `make wheels`. It asks the package index, through uv, and installs nothing.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from dependencies import dependencies
from packaging.requirements import Requirement
from packaging.tags import mac_platforms
from packaging.utils import canonicalize_name
from uv import find_uv_bin

ROOT = Path(__file__).parent.parent
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")


class Platform(NamedTuple):
    name: str
    target: str  # as uv calls it
    tags: list[str]
    pythons: tuple[str, ...] = PYTHONS
    macos: str = ""


def platforms() -> list[Platform]:
    found = []
    for cpu, apple in (("x86_64", "x86_64"), ("aarch64", "arm64")):
        glibc, musl = [f"manylinux_2_28_{cpu}"], [f"musllinux_1_2_{cpu}"]
        on_musl = PYTHONS[:3] if cpu == "aarch64" else PYTHONS
        found.append(Platform(f"glibc 2.28 {cpu}", f"{cpu}-manylinux_2_28", glibc))
        found.append(Platform(f"musl 1.2 {cpu}", f"{cpu}-unknown-linux-musl", musl, on_musl))
        for release in (11, 13):
            name, tags = f"macOS {release} {apple}", list(mac_platforms((release, 0), apple))
            found.append(Platform(name, f"{cpu}-apple-darwin", tags, macos=f"{release}.0"))
    return found


def fault(wanted: list[str], platform: Platform, python: str) -> str:
    constraints = ROOT / "constraints.txt"
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    command += ["--system-certs", "--only-binary", ":all:", "--constraints", constraints.name]
    command += ["--python", sys.executable, "--python-version", python]
    done = subprocess.run(
        [*command, "--python-platform", platform.target],
        input="\n".join(wanted),
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": platform.macos or "13.0"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return " ".join(done.stderr.split())
    pins = [line.partition("#")[0] for line in (*constraints.read_text().splitlines(), *wanted)]
    pinned = {_name(line) for line in pins if "==" in line.partition(";")[0]}
    loose = [line for line in done.stdout.split() if _name(line) not in pinned]
    return f"constraints.txt does not pin {', '.join(loose)}" if loose else ""


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _extra(project: dict[str, Any], name: str) -> list[str]:
    """With what it takes from the project's other extras, which no index has."""
    found = []
    for line in project["optional-dependencies"][name]:
        if _name(line) == project["name"]:
            found += [each for other in Requirement(line).extras for each in _extra(project, other)]
        else:
            found.append(line)
    return found


def main() -> int:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    config = project["tool"]["hatch"]["metadata"]["hooks"]["custom"]
    tools = project["build-system"]["requires"] + _extra(project["project"], "test")
    failed = False
    for platform in platforms():
        wanted = dependencies(config, platform.tags)
        faults = {python: fault(wanted + tools, platform, python) for python in platform.pythons}
        whole = ", ".join(python for python, why in faults.items() if not why) or "none"
        model = "with" if "xllamacpp" in map(_name, wanted) else "without"
        print(f"{platform.name}, {model} the embedded model: Python {whole}", flush=True)
        for python, why in faults.items():
            if why:
                failed = True
                print(f"  {python} fails: {why}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
