import pytest

from engine.config.load import load_config
from engine.errors import UsageError

CLEAN = 'mode = "edit"\n\n[permissions]\ndeny = ["read(é.env)"]\n'


@pytest.mark.parametrize(
    "saved", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("edit", "Edit").strip()]
)
def test_files_as_people_save_them(home, saved):
    (home / "config.toml").write_bytes(saved.encode())
    config = load_config()
    assert (config.mode, config.permissions.deny) == ("edit", ("read(é.env)",))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\nmodel = \n", "line 2"),
        (b"# deny\n[permissions]\ndney = []", "line 3: unknown key `dney`. Did you mean `deny`?"),
        (b'[permissions]\ndeny = "bash"', "line 2: `permissions.deny` must be a list"),
        (b'mode = "bypas"', "line 1: `mode` cannot be 'bypas'. Did you mean `bypass`?"),
        (b'[models."a/b.c"]\ncontext_window = "8k"', "line 2: `models.a/b.c.context_window` must"),
        (b'[[hooks]]\nevent = "session_end"', "`hooks` needs `command`"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"a = " + b"[" * 5000, "not valid TOML: its values are nested too deeply"),
        (b"\n" + b"a." * 400_000 + b"a = 1", "line 2: a key has over 32 parts"),
        (b'mode = "' + b"a" * 50_000 + b'"', "a…a"),
        (b"#" * 1_000_001, "over 1,000,000 bytes"),
        (b"[models.gpt]", '[models."PROVIDER/gpt"]'),
    ],
    ids=range(12),
)
def test_mistakes_are_named(home, content, said):
    (home / "config.toml").write_bytes(content)
    with pytest.raises(UsageError) as error:
        load_config()
    assert said in str(error.value) and "config.toml" in str(error.value)
