import os
import sys
from pathlib import Path

import platformdirs.macos
import pytest

from engine.config.load import load_config
from engine.extensions.setup import load_setup
from tui.doctor import settings

LIBRARY, DOT_CONFIG = "Library/Application Support/tiller", ".config/tiller"


@pytest.fixture
def deny(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platformdirs, "PlatformDirs", platformdirs.macos.MacOS)
    for name in [name for name in os.environ if name.startswith(("XDG_", "TILLER_HOME"))]:
        monkeypatch.delenv(name)

    def write(folder, rule):
        (Path.home() / folder).mkdir(parents=True)
        (Path.home() / folder / "config.toml").write_text(f'[permissions]\ndeny = ["{rule}"]')

    return write


@pytest.mark.parametrize("folder", [LIBRARY, DOT_CONFIG])
def test_either_folder_is_read(deny, project, folder):
    deny(folder, "bash")
    assert load_config().permissions.deny == ("bash",)
    assert not load_setup(project, os.environ).warnings


def test_of_two_the_one_that_is_ignored_is_named(deny, project):
    deny(LIBRARY, "bash")
    deny(DOT_CONFIG, "edit")
    assert load_config().permissions.deny == ("bash",)
    [warning] = load_setup(project, os.environ).warnings
    assert f"{DOT_CONFIG}: config.toml" in warning and LIBRARY in warning
    assert warning in [finding.text for finding in settings.config_file()]
