"""The child that puts a model on disk: download, check, convert, and rename into place."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from engine import paths
from engine.errors import TillerError
from engine.providers.local import worker
from engine.providers.local.catalog import HubFile, Source, format_size
from engine.providers.local.download import download, find_in_hub_cache, is_intact, size_on_disk
from engine.providers.local.messages import InstallJob, Ready, Working

_REPORT_SECONDS = 0.1


def install(job: InstallJob, send: worker.Send) -> None:
    target = Path(job.target)
    try:
        lock = FileLock(paths.make_private(target.parent) / f"{target.stem}.lock", mode=0o600)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            send(Working("Waiting for another Tiller that is fetching this model"))
            lock.acquire()
        try:
            if not target.exists():
                _build(job.source, target, send)
        finally:
            lock.release()
    except OSError as error:
        raise TillerError(
            f"Cannot write to {target.parent}: {error.strerror or error}. Fix that and try again."
        ) from None
    send(Ready())


def _build(source: Source, target: Path, send: worker.Send) -> None:
    scratch = paths.make_private(target.with_suffix(".partial"))
    converted = scratch / "converted.gguf"
    converted.unlink(missing_ok=True)

    send(Working(f"Looking for {source.repo}"))
    cached = {file: find_in_hub_cache(source, file) for file in source.files}
    missing = [file for file in source.files if not cached[file]]
    to_fetch = sum(file.size - size_on_disk(scratch / file.name) for file in missing)
    _require_space(scratch, to_fetch + source.converted_size)
    _fetch(source, missing, scratch, send)

    files = {file.name: cached[file] or scratch / file.name for file in source.files}
    if source.converted_size:
        from engine.providers.local.convert import convert

        convert(files, converted, _meter(send, f"Converting {source.repo}", 0, source.size))
        _publish(converted, target)
    else:
        (model,) = files.values()
        if missing:
            _publish(model, target)
        else:
            target.unlink(missing_ok=True)  # a link whose file has left the hub's cache
            target.symlink_to(model.resolve())
    shutil.rmtree(scratch)


def _fetch(source: Source, files: list[HubFile], folder: Path, send: worker.Send) -> None:
    before, total = 0, sum(file.size for file in files)
    for file in files:
        path = folder / file.name
        download(source, file, path, _meter(send, f"Downloading {source.repo}", before, total))
        send(Working(f"Checking {file.name}"))
        if not is_intact(path, file):
            path.unlink()
            raise TillerError(
                f"{file.name} does not have the expected SHA-256, so it was deleted. Try again; "
                "if this repeats, check your proxy or HF_ENDPOINT."
            )
        before += file.size


def _require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise TillerError(
            f"It needs {format_size(needed)} in {folder.parent}, where {format_size(free)} is "
            "free. Make room, or choose a smaller model."
        )


def _publish(finished: Path, target: Path) -> None:
    """A file under the final name is trusted from then on, so it must survive a power cut."""
    with finished.open("rb") as file:
        os.fsync(file.fileno())
    finished.replace(target)


def _meter(send: worker.Send, text: str, before: int, total: int) -> Callable[[int], None]:
    due = 0.0

    def advance(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due or before + done == total:
            due = time.monotonic() + _REPORT_SECONDS
            send(Working(text, min(before + done, total), total))

    return advance


if __name__ == "__main__":
    worker.run(InstallJob, install)
