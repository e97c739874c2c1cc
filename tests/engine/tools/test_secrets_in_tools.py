"""Secrets in what tools show, and masks in what they are given."""

import stat
from pathlib import Path

import pytest

from engine.tools.jobs import copier
from kit.sessions import until

VALUE, OTHER = "q7Zr2LmX9vKp4TnB8wYc", "Hd5sW1eRt6uJ0oPa3fGz"
LINE = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW"
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{LINE}\n-----END OPENSSH PRIVATE KEY-----\n"


def plant(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("folder", [".", "services/api", ".deploy/node_modules/far"])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read", {"path": "{}/.env"}),
        ("grep", {"pattern": "STRIPE"}),
        ("bash", {"command": "grep -rn STRIPE ."}),
        ("bash", {"command": "cd {} && . ./.env && echo $STRIPE"}),
    ],
)
async def test_an_env_file_is_masked_wherever_it_lies(tools, project, folder, tool, arguments):
    driver = tools()
    await driver.run("read", path=".")
    plant(project / folder / ".env", f"STRIPE={VALUE}\n")
    result = await driver.run(tool, **{k: v.format(folder) for k, v in arguments.items()})
    assert "«masked:STRIPE»" in result.content
    assert VALUE not in result.content


async def test_a_value_is_masked_in_the_call_that_makes_it_and_after_it_is_replaced(tools, project):
    plant(project / ".env", f"STRIPE={VALUE}\n")
    command = f"cat .env; echo STRIPE=$(echo {OTHER[::-1]} | rev) > .env; cut -d= -f2 .env"
    result = await tools().run("bash", command=command)
    assert result.content == "STRIPE=«masked:STRIPE»\n«masked:STRIPE#2»"


async def test_editing_and_rewriting_around_masks_keeps_the_values(tools, project):
    file = plant(project / ".env", f"A_KEY={VALUE}\r\nDB=pg://me:otter@old/x\r\n")
    plant(project / ".env.test", f"A_KEY={OTHER}\n")
    driver = tools()
    shown = (await driver.run("bash", command="cat .env")).content.replace("\r", "")
    edit = {"path": ".env", "old_string": shown, "new_string": shown.replace("old", "new")}
    ask = await driver.review("edit", **edit)
    done = await driver.run("edit", **edit)
    assert file.read_bytes().decode() == f"A_KEY={VALUE}\r\nDB=pg://me:otter@new/x\r\n"
    assert not [each for each in (VALUE, "otter") if each in ask.diff + done.diff]
    shown = (await driver.run("bash", command="cat .env.test")).content
    await driver.run("write", path=".env.test", content=f"PORT=1\n{shown}\n")
    assert (project / ".env.test").read_text() == f"PORT=1\nA_KEY={OTHER}\n"


async def test_a_utf16_env_file_is_masked_and_edited_like_any_other(tools, project):
    (file := project / ".env").write_text(f"STRIPE={VALUE}\n", "utf-16")
    driver = tools()
    assert (await driver.run("read", path=".env")).content == "1\tSTRIPE=«masked:STRIPE»"
    old = "STRIPE=«masked:STRIPE»"
    await driver.run("edit", path=".env", old_string=old, new_string=f"OLD_{old}")
    assert file.read_text("utf-16") == f"OLD_STRIPE={VALUE}\n"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write", {"path": "README.md", "content": "«masked:A_KEY»"}),
        ("write", {"path": ".env", "content": "A_KEY=«masked:FORGOTTEN»"}),
        ("bash", {"command": "echo 'A_KEY=«masked:A_KEY»' > .env"}),
    ],
)
async def test_a_mask_neither_spreads_its_value_nor_overwrites_it(tools, project, tool, arguments):
    file = plant(project / ".env", f"A_KEY={VALUE}\n")
    driver = tools()
    await driver.run("read", path=".env")
    result = await driver.run(tool, **arguments)
    assert result.is_error
    assert "stands for a secret" in result.content
    assert [each.read_text() for each in project.iterdir() if each.is_file()] == [file.read_text()]
    assert file.read_text() == f"A_KEY={VALUE}\n"


@pytest.mark.parametrize("name", ["id_ed25519", "certs/server.pem", "deploy"])
async def test_reading_a_private_key_asks(tools, project, name):
    plant(project / name, KEY)
    plant(project / "cert.pem", KEY.replace("OPENSSH PRIVATE KEY", "CERTIFICATE"))
    (project / "link").symlink_to(name)
    driver = tools(allow=["read(**)"])
    for mode in ("ask", "edit", "bypass"):
        assert "private key" in (await driver.review("read", mode, path=name)).why
    assert await driver.outcome("read", path="link") == "ask"
    assert await driver.outcome("bash", command=f"head {name}") == "ask"
    assert await driver.outcome("read", "dontask", path=name) == "deny"
    assert await driver.outcome("read", path="cert.pem") == "allow"
    assert await tools(allow=[f"read({name})"]).outcome("read", path=name) == "allow"


async def test_a_private_key_is_shown_only_once_its_reading_is_allowed(tools, project):
    plant(project / "keys/id_ed25519", KEY)
    driver = tools()
    for result in (
        await driver.run("grep", pattern="b3Blb"),
        await driver.run("bash", command="grep -rh '' keys"),
    ):
        assert "«masked:PRIVATE_KEY»" in result.content
    assert LINE in (await driver.run("read", approved=True, path="keys/id_ed25519")).content


async def test_a_kept_job_writes_a_masked_and_private_file(tools, project):
    plant(project / ".env", f"STRIPE={VALUE}\n")
    driver = tools(A_TOKEN=OTHER)
    command = "until [ -e go ]; do sleep 0.02; done; cut -d= -f2 .env; echo $A_TOKEN"
    await driver.run("bash", command=command, background=True)
    file = Path(driver.box.jobs.keep(1))
    (project / "go").touch()
    await until(lambda: file.read_text() == "«masked:STRIPE»\n«masked:A_TOKEN»\n")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


async def test_a_kept_job_does_not_fill_the_disk(tools, project):
    driver = tools()
    flood = f"yes {'x' * 99} | head -c {copier.MAX_BYTES * 5 // 2}; echo end"
    await driver.run(
        "bash", command=f"until [ -e go ]; do sleep 0.02; done; {flood}", background=True
    )
    file = Path(driver.box.jobs.keep(1))
    (project / "go").touch()
    await until(lambda: driver.box.jobs.output(1).endswith("end\n"))
    assert file.stat().st_size < copier.MAX_BYTES
