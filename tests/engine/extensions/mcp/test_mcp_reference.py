"""The reference servers."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from kit.mcp_server import PNG

FOLDER = Path(__file__).parents[4] / ".mcp-servers"


@pytest.mark.skipif(not FOLDER.exists(), reason="needs `make mcp-servers`")
async def test_the_filesystem_server(start, project):
    rig = await start(
        s={"command": f"{FOLDER}/node_modules/.bin/mcp-server-filesystem", "args": ["."]}
    )
    note, picture = project / "note.txt", project / "dot.png"
    picture.write_bytes(base64.b64decode(PNG))
    await rig.call("write_file", path=str(note), content="héllo")
    assert (await rig.call("read_text_file", path=str(note))).content == note.read_text() == "héllo"
    shown = await rig.call("read_media_file", path=str(picture))
    assert shown.images[0].data == PNG and PNG not in shown.content
    assert (await rig.call("read_text_file", path=str(project / "absent"))).is_error
    assert not rig.notices


async def test_the_git_server(start, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / "new.txt").touch()
    rig = await start(s={"command": sys.executable, "args": ["-m", "mcp_server_git"]})
    assert "new.txt" in (await rig.call("git_status", repo_path=str(project))).content
    assert not rig.notices
