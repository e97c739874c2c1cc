"""What `tiller doctor` says about the sandbox."""

import sys

from engine.tools.sandbox import mechanisms

# What Landlock cannot stop before each version of its interface.
_LANDLOCK_GAPS = {3: "emptying any file", 4: "TCP with network = false", 10: "UDP"}


def what_is_missing() -> str:
    """For `sandbox` mode, in one line."""
    if sys.platform != "linux":
        return "Edits and commands ask first: sandbox mode needs Linux."
    if not mechanisms.may_be_complete():
        return "Install bubblewrap, and edits and commands will run without asking."
    return "Let bubblewrap create namespaces, and edits and commands will run without asking."


def sandbox_report() -> tuple[bool, str]:
    """Whether every guarantee holds, and a sentence on it. Blocking."""
    mechanism = mechanisms.best()
    if mechanism == "bubblewrap" and not mechanisms.complete():
        return False, (
            "bubblewrap confines commands, but may not give them a network of their own. So "
            "sandbox mode asks as ask mode does. Allow it to create user and network namespaces."
        )
    if mechanism == "bubblewrap":
        return True, "bubblewrap confines the commands that run without your yes."
    if sys.platform != "linux":
        return False, "Commands run unconfined: the sandbox needs Linux."
    advice = "Install bubblewrap, and allow it to create user namespaces."
    if mechanism is None:
        return False, f"Commands run unconfined: neither bubblewrap nor Landlock works. {advice}"
    from landlockpy import abi_version

    gaps = [
        "writes to the project's .git/hooks, .git/config, .tiller/ and .claude/",
        "changes to any file's mode",
        "asking the desktop keyring for keys",
        *(gap for version, gap in _LANDLOCK_GAPS.items() if abi_version() < version),
    ]
    return False, f"Landlock confines commands, but cannot stop: {'; '.join(gaps)}. {advice}"
