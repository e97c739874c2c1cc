"""What the model is told of the sandbox: beforehand, and when output looks like a refusal."""

import re
from typing import NamedTuple

from engine.config.sandbox import SandboxConfig
from engine.tools.sandbox.layout import Grant

_FILE = r"(?i)read-only file system|permission denied|operation not permitted|resource busy|EROFS"
# A script may go on after a refusal, but the words above also turn up in files that it shows.
_WRITE = r"(?m): (Read-only file system|Permission denied|Device or resource busy)\r?$"
# Git says these, and still exits with 0.
_HALF_DONE = (
    r"(?m)^(error|warning|fatal): (could not|unable to|failed to|cannot) .*: "
    r"(Read-only file system|Device or resource busy)\r?$"
)
_NO_NETWORK = (
    r"Network is unreachable|Could not resolve host|Temporary failure in name resolution|"
    r"getaddrinfo EAI_AGAIN"
)
_NETWORK = (
    r"(?i)network is unreachable|not resolve host|name resolution|connection refused|n.t connect|"
    r"failed to connect|\b(EAI_AGAIN|ENETUNREACH|ENOTFOUND|ECONNREFUSED)\b|connect: perm|dns error|"
    r"dial (tcp|udp)|no matching distribution|name or service not known|failed to download"
)
_CREDENTIALS = (
    r"(?i)/\.(ssh|aws|gnupg|kube|docker|config/g(h|cloud))\b|could not read username|"
    r"authenticat|unauthori[sz]ed|credentials|\.sock\b|\bE401\b|host key verification"
)
LEAVE = "If it is needed, use bash with unsandboxed: true, which asks the user."


class Refusal(NamedTuple):
    note: str
    certain: bool = False  # the command failed, whatever its status


def refusal(output: str, failed: bool, grant: Grant) -> Refusal | None:
    if not grant.network and re.search(_NETWORK if failed else _NO_NETWORK, output):
        return Refusal(
            "The sandbox may have refused this: it has no network, and a localhost of its own. "
            "If it is needed, use bash with network: true, which asks the user."
        )
    if re.search(_FILE if failed else _WRITE, output):
        hides = ", and it hides credentials and outside sockets" * grant.strict
        return Refusal(
            "The sandbox may have refused this: it allows writes only to the workspace (not git's "
            f"or agents' settings), temporary folders and a cache{hides}. {LEAVE}",
            certain=bool(re.search(_HALF_DONE, output)),
        )
    if failed and grant.strict and re.search(_CREDENTIALS, output):
        return Refusal(f"The sandbox hides credentials, secrets and outside sockets. {LEAVE}")
    return None


def what_it_allows(config: SandboxConfig, *, strict: bool, confined: bool) -> str:
    if not confined:
        return "Commands are not sandboxed."
    places = ", ".join(["the workspace", "/tmp", *config.writable])
    if strict:
        return (
            f"Commands run unasked in a sandbox. They can write to {places}, but not to git's "
            "hooks or agents' settings. They have no network, credentials or secret variables, and "
            "share a private localhost; the user can open a background job's port in a browser. "
            "Installs and downloads ask the user for the network by themselves. For anything "
            "else, bash takes network: true or unsandboxed: true, and asks."
        )
    network = "" if config.network else " They have no network, unless bash has network: true."
    return (
        f"Commands that the user did not approve run in a sandbox. They can write to {places} and "
        f"the cache, but not to git's hooks or agents' settings.{network}"
    )
