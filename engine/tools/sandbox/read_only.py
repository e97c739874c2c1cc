"""Confines a program that only looks at the project, such as a language server.

It gets what a command gets in `sandbox` mode, less the right to write anywhere but in a folder of
its own. So it can start unasked in any mode, and leaves nothing behind that needs checking.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from engine import paths
from engine.tools.permissions.rules import Rule
from engine.tools.sandbox import bubblewrap, mechanisms, sockets, variables
from engine.tools.sandbox.layout import Grant, plan
from engine.tools.sandbox.network import PrivateNetwork
from engine.tools.workspace import Workspace, real


class Enclosure(Struct, frozen=True):
    variables: Mapping[str, str | None]  # None removes one
    wrapper: Sequence[str] = ()
    network: PrivateNetwork | None = None

    @property
    def descriptors(self) -> Sequence[int]:
        """The program must inherit these. Close them once it has started."""
        return self.network.descriptors if self.network else ()

    def close(self) -> None:
        if self.network:
            self.network.close()


def enclose(workspace: Workspace, rules: Sequence[Rule], withheld: Mapping[str, None]) -> Enclosure:
    """As closely as this machine can. `rules` are those that guard reading. Blocking."""
    complete, environ = mechanisms.complete(), workspace.environ
    if not (complete or mechanisms.works("Landlock", False)):
        return Enclosure(withheld)
    name = hashlib.sha256(bytes(workspace.cwd)).hexdigest()[:16]
    own = real(paths.make_private(paths.cache_dir() / "lsp" / name))
    grant = Grant(strict=True, network=False, rules=tuple(rules))
    usual = plan(workspace, (), grant, sockets.to_cover(environ)).layout
    # A project that is kept inside a hidden folder has to be shown again.
    shown = tuple(path for path in usual.writable if path in workspace.roots)
    layout = structs.replace(usual, writable=(own,), guarded=(), shown=shown)
    changed = variables.changes(environ, grant, own, None) | dict(withheld)
    changed["TMPDIR"] = str(paths.make_private(own / "tmp"))
    changed["CARGO_TARGET_DIR"] = str(own / "cargo")
    if not complete:
        return Enclosure(changed, mechanisms.landlock_wrapper(structs.replace(layout, shown=())))
    line = bubblewrap.command_line(layout)
    if shut := sockets.shut_by_kernel(network=False):
        script = str(Path(__file__).with_name("inside.py"))
        answering = map(str, filter(Path.is_dir, sockets.HARMLESS_FOLDERS))
        line += [*paths.PYTHON, "-S", script, " ".join(shut), *answering, "--"]
    network = PrivateNetwork()
    return Enclosure(changed, [*network.wrapper, *line], network)
