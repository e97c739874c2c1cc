import errno
import io
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from engine.writing import write_file

ME, TEAMMATE, TEAM = 4001, 4002, 4000
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root to act as several users")
with_acls = pytest.mark.skipif(not shutil.which("setfacl"), reason="needs setfacl")


def write(path, data=b"new", **options):
    write_file(path, io.BytesIO(data), **options)


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def acl(path):
    return subprocess.check_output(["getfacl", "-np", path], text=True)


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (path := folder / "file").write_bytes(b"the old text")
    yield path
    assert not list(folder.glob(".tiller-*"))


@pytest.fixture
def shared():
    """A folder that other users can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        yield Path(name)


@contextmanager
def as_a_user():
    groups = os.getgroups()
    os.setgroups([TEAM])
    os.setresgid(ME, ME, 0)
    os.setresuid(ME, ME, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(groups)


def owned(path, user, group, mode):
    path.write_bytes(b"the old text")
    os.chown(path, user, group)
    path.chmod(mode)
    return path


def with_own_mounts(folder, mounts, code):
    """Runs Python in `folder`, among mounts that nothing else sees."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    code = f"import io, pathlib\nfrom engine.writing import write_file\n{code}"
    command = ["unshare", "-rm", "sh", "-ec", f'{mounts}; "$0" -c "$1"', sys.executable, code]
    return subprocess.check_output(command, cwd=folder, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a file is written in place")
def test_a_reader_sees_all_of_the_old_file_or_all_of_the_new(file):
    file.chmod(0o751)
    with file.open("rb") as reader:
        write(file)
        assert reader.read() == b"the old text"
    assert (file.read_bytes(), access(file)[2]) == (b"new", 0o751)


@pytest.mark.parametrize("data", [b"", b"short", b"longer than it was before"])
def test_hard_links_stay_one_file(file, data):
    os.link(file, twin := file.with_name("twin"))
    write(file, data)
    assert twin.read_bytes() == data
    assert twin.samefile(file)


@with_acls
def test_attributes_and_the_acl_stay(file):
    file.chmod(0o600)
    os.setxattr(file, "user.origin", b"mail")
    subprocess.run(["setfacl", "-m", f"u:{os.getuid()}:rw", file], check=True)
    before = acl(file)
    write(file)
    assert (acl(file), os.getxattr(file, "user.origin")) == (before, b"mail")


@with_acls
def test_a_file_does_not_gain_its_folders_default_acl(file):
    subprocess.run(["setfacl", "-dm", f"u:{os.getuid()}:rw", file.parent], check=True)
    before = acl(file)
    write(file)
    assert acl(file) == before


def test_flags_set_with_chattr_stay(file):
    if not shutil.which("chattr") or subprocess.run(["chattr", "+d", file]).returncode:
        pytest.skip("needs chattr")
    write(file)
    assert "d" in subprocess.check_output(["lsattr", file], text=True).split()[0]


@as_root
def test_root_keeps_the_owner_or_sets_the_one_given(file):
    write(owned(file, ME, TEAM, 0o4750))
    assert access(file) == (ME, TEAM, 0o4750)
    write(new := file.with_name("new"), mode=0o640, owner=(TEAMMATE, TEAM))
    assert access(new) == (TEAMMATE, TEAM, 0o640)


@as_root
@pytest.mark.parametrize("folder_mode", [0o777, 0o1777, 0o755])
@pytest.mark.parametrize("options", [{}, {"mode": 0o664, "owner": (TEAMMATE, TEAM)}])
def test_a_teammates_file_stays_theirs(shared, folder_mode, options):
    file = owned(shared / "file", TEAMMATE, TEAM, 0o664)
    shared.chmod(folder_mode)
    with as_a_user():
        write(file, **options)
    assert (file.read_bytes(), access(file)) == (b"new", (TEAMMATE, TEAM, 0o664))
    assert os.listdir(shared) == ["file"]


@as_root
def test_a_user_who_cannot_give_a_file_away_still_sets_its_group(shared):
    with as_a_user():
        write(shared / "file", mode=0o660, owner=(TEAMMATE, TEAM))
    assert access(shared / "file") == (ME, TEAM, 0o660)


@as_root
@pytest.mark.parametrize("linked", [False, True])
def test_a_read_only_file_is_written_only_when_a_mode_is_given(shared, linked):
    file = owned(shared / "file", ME, ME, 0o444)
    if linked:
        os.link(file, shared / "twin")
    with as_a_user():
        with pytest.raises(PermissionError, match="read-only"):
            write(file)
        write(file, mode=0o400)
    assert {(path.read_bytes(), access(path)) for path in shared.iterdir()} == {
        (b"new", (ME, ME, 0o400))
    }


def test_a_private_file_is_private_while_it_is_written(file):
    modes = set()

    class Watching(io.BytesIO):
        def read(self, size=-1):
            modes.update(access(path)[2] for path in file.parent.glob(".tiller-*.tmp"))
            return super().read(size)

    write_file(key := file.with_name("key"), Watching(b"secret"), mode=0o600)
    write_file(key, Watching(b"another"))
    assert modes == {0o600} == {access(key)[2]}


def test_a_new_file_follows_the_umask(file):
    write(new := file.with_name("new"))
    assert access(new) == access(file)


@pytest.mark.parametrize("linked", [False, True])
def test_content_that_fails_halfway_changes_nothing(file, linked):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError(errno.EIO, "Input/output error")
            return super().read(2)

    if linked:
        os.link(file, file.with_name("twin"))
    with pytest.raises(OSError, match="Input/output"):
        write_file(file, Failing(b"new"))
    assert file.read_bytes() == b"the old text"


def test_a_symbolic_link_is_replaced_and_what_it_names_is_left(file):
    (link := file.with_name("link")).symlink_to(file)
    write(link)
    assert (link.is_symlink(), file.read_bytes()) == (False, b"the old text")


def test_a_missing_folder_is_not_made_and_the_error_names_the_file(file):
    with pytest.raises(FileNotFoundError) as raised:
        write(path := file.parent / "gone" / "file")
    assert raised.value.filename == str(path)


def test_a_bind_mounted_file_is_written(file):
    code = "write_file(pathlib.Path('mounted'), io.BytesIO(b'new'))"
    with_own_mounts(file.parent, "touch mounted; mount --bind file mounted", code)
    assert file.read_bytes() == b"new"


@pytest.mark.parametrize("link", ["true", "ln file twin"])
def test_a_full_disk_leaves_the_old_file_whole(file, link):
    # With a twin, there is room for the scratch file and none for the file to grow.
    size = 100_000 if link == "true" else 40_000
    mounts = f"mkdir small; mount -t tmpfs -o size=64k none small; cd small; echo old >file; {link}"
    code = f"""
try:
    write_file(pathlib.Path('file'), io.BytesIO(b'x' * {size}))
except OSError as error:
    print(error.errno, open('file').read(), *pathlib.Path().glob('.tiller-*'))
"""
    assert with_own_mounts(file.parent, mounts, code).split() == [str(errno.ENOSPC), "old"]
