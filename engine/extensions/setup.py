"""The set-up in force in a folder: the home folder's, and the project's once it is trusted."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine import paths
from engine.config.consent import Consent, word_for
from engine.config.files import BadFile
from engine.extensions.files import Watch, project_folders
from engine.extensions.in_force import Setup, combine
from engine.extensions.layer import Layer
from engine.extensions.remembered import Guards
from engine.extensions.trust import (
    TrustRequest,
    covered_files,
    digest_of,
    grant_trust,
    last_granted,
    standing,
)
from engine.extensions.trust_summary import summarize
from engine.extensions.wishes import find_wishes
from engine.extensions.worktrees import counterparts
from engine.tools.workspace import Workspace

__all__ = ["Setup", "TrustRequest", "grant_trust", "load_setup"]


def load_setup(
    cwd: Path, environ: Mapping[str, str], *, trust: bool = False, accepted: str | None = None
) -> Setup:
    """Blocking. Raises UsageError for a mistake in a file whose guards are in force.

    `accepted` is the digest that this session has trusted before.
    """
    workspace, watch = Workspace(cwd, environ, ()), Watch()
    folders = project_folders(cwd, workspace.home)
    home = Layer(workspace, watch)
    top = home.add_home(paths.config_dir(), folders)
    project, in_force = Layer(workspace, watch, home.options), partial(combine, workspace, watch)
    try:
        files = covered_files(folders, watch)
        digest = digest_of(files) if files else None
    except BadFile as error:
        if trust or standing(folders, None, watch, accepted) == "changed":
            raise
        own = in_force([home, top])
        return replace(own, warnings=(*own.warnings, f"This folder's set-up is ignored: {error}"))
    wishes = find_wishes(workspace, folders, watch)
    consent = Consent(trust, accepted)
    wanting = not all(map(consent.covers, wishes.all))
    if digest and (mains := counterparts(folders)):
        project.add_worktree(mains)
    elif digest:
        for folder in folders:
            project.add_project(folder)
    settled = {*home.options.plugins, *top.options.enabled_plugins}
    project.add_installed([each for each in project.options.plugins if each not in settled])
    guards, gone = Guards.of(project), Guards()
    everything = " ".join(filter(None, (digest, *map(word_for, wishes.all), guards.word)))
    status = "trusted" if trust or not digest else standing(folders, digest, watch, accepted)
    place, granted = last_granted(folders) or (workspace.cwd, "")
    if not (trust or (digest and status == "trusted") or granted == everything):
        place, granted = (workspace.cwd, accepted) if accepted else (place, granted)
        if (gone := Guards.in_digest(granted, place, workspace.cwd).without(guards)).describe():
            status = "changed"
    request = None
    if wanting or status != "trusted":
        if summary := summarize(project, workspace.cwd, wishes, files, gone.describe()):
            changed = status in ("changed", "reworded") or (bool(digest) and status == "trusted")
            request = TrustRequest(summary, everything, changed, imports=bool(wishes.imports))
        else:
            return in_force([home, top], project)
    if status == "trusted":
        agreed = everything if digest or wishes.all or accepted else None
        return replace(in_force([home, project, top]), untrusted=request, digest=agreed)
    if status == "new":
        return replace(in_force([home, top]), untrusted=request)
    # An edit must not lift the limits that the user has come to rely on.
    kept = project.guards(runnable=status == "reworded")
    kept.settings[workspace.cwd] = gone.settings()
    return replace(in_force([home, kept, top]), untrusted=request)
