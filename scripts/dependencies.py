"""Hatch's metadata hook: the dependencies that have wheels for the machine that installs Tiller.

Environment markers cannot do this, since none tells musl from glibc or compares macOS releases.
"""

from collections.abc import Iterable
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags


def dependencies(config: dict[str, Any], platforms: Iterable[str]) -> list[str]:
    """`platforms` are the wheel tags that the machine takes."""
    taken, chosen = set(platforms), list(config["dependencies"])
    for choice in config["by-platform"]:
        chosen += choice["there" if taken.intersection(choice["platforms"]) else "elsewhere"]
    return chosen


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = dependencies(self.config, platform_tags())
