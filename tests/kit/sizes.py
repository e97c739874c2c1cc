"""Inputs for going past a limit."""

import os


def past(limit, times=100):
    return [limit + 1, limit * times]


def sparse(path, size, start=b""):
    """A file of any size that takes no time or room."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def many_files(folder, count):
    """Named 0, 1 and so on. They are hard links, which are quick to make."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if number % 1000:
            os.link(f"{folder}/{number - number % 1000}", f"{folder}/{number}")
        else:
            (folder / str(number)).write_text("x\n")
    return folder
