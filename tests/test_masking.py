"""What is a secret, and what is ordinary text."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.masking import Masker

VALUE = "q7Zr2LmX9vKp4TnB8wYc"
KEY_LINES = [
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" + "k3Jd8Qw1" * 4,
    "u7Tp/2Lx+9Zb" * 5 + "Ab3d",
    "Zm9vYmFy9Q==",
]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----\n"])


def masker_of(folder):
    masker = Masker({}, [folder])
    masker.look()
    return masker


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("PGPASSWORD", "hunter2", "«masked:PGPASSWORD»"),
        ("MYSQL_PWD", "tr0ub4dor&3", "«masked:MYSQL_PWD»"),
        ("npm_config_authToken", VALUE, "«masked:npm_config_authToken»"),
        ("AWS_SECRET_ACCESS_KEY", f"/{VALUE}/x", "«masked:AWS_SECRET_ACCESS_KEY»"),
        (
            "DATABASE_URL",
            "postgres://app:p@ss1word@db/x",
            "postgres://app:«masked:DATABASE_URL»@db/x",
        ),
        ("REDIS_URL", "redis://:otter@cache:6379", "redis://:«masked:REDIS_URL»@cache:6379"),
        ("CONN", "Server=db;Password=otter;", "Server=db;Password=«masked:CONN»;"),
        ("MY_WEBHOOK", f"https://h.test/a/{VALUE}", "https://h.test/a/«masked:MY_WEBHOOK»"),
    ],
)
def test_a_secret_variable_is_masked(name, value, masked):
    masker = Masker({name: value})
    assert masker.mask(f"{name}={value}\n") == f"{name}={masked}\n"
    assert masker.mask(f"{name}={masked}\n") == f"{name}={masked}\n"


def test_ordinary_output_is_left_alone(project):
    (project / ".env").write_text(
        "PORT=3000\nDEBUG=true\nNODE_ENV=development\nPOSTGRES_PASSWORD=postgres\nDB_PASS=otter\n"
        "API_KEY=your-api-key-here\nTOKEN_URL=https://auth.example.com/oauth/token\nSECRET=\n"
        "CACHE_KEY=sessions\nTOKEN_TTL=86400000\nDB=postgres://postgres:postgres@localhost/app\n"
    )
    (project / ".env.example").write_text("API_TOKEN=replace-with-a-real-token\n")
    environ = {
        "PWD": "/home/someone/a-long-project",
        "SSH_AUTH_SOCK": "/run/user/1000/keyring/ssh",
        "GOOGLE_APPLICATION_CREDENTIALS": "/srv/service-account.json",
        "GITHUB_SHA": "3f786850e387550fdab836ed7e6dc881de23001b",
        "GIT_AUTHOR_NAME": "A Name Of Some Length",
        "MAX_TOKENS": "4096",
    }
    masker = Masker(environ, [project])
    masker.look()
    text = "\n".join(
        [
            *(f"{name}={value}" for name, value in environ.items()),
            (project / ".env").read_text().replace("DB_PASS=otter", "an otter"),
            (project / ".env.example").read_text(),
            'connect(API_KEY=settings.S3_API_KEY, TOKEN=base64encode(x), KEY=os.environ["KEY"])',
            'f"postgres://{user}:{password}@{host}" "mysql://%s:%s@%s" amqp://u:${PASS}@mq',
            "http://localhost:3000?email=a@b.test git@host:a/b.git",
            "task-runner-for-2-of-the-long-names-here1234",
            'if line == "-----BEGIN PRIVATE KEY-----":\n    raise UnsupportedKeyFormatError\n',
        ]
    )
    assert masker.mask(text) == text
    assert masker.mask("DB_PASS: otter") == "DB_PASS: «masked:DB_PASS»"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", "\ufeffSTRIPE={}\r\n\r\nA=1\r\n"),
        (".env.production", "export api_key='{}' # live\n"),
        ("deploy/prod.env", 'A="x"\nB_TOKEN = "{}"\n'),
        (".env.local", "# OLD_SECRET={} # until May\n"),
        (".envrc", "export DB=mysql://me:{}@db/x"),
        ("config/secrets.yml", "production:\n  db:\n    password: {}\n"),
        ("credentials.json", '{{"web":{{"id":"a","client_secret":"{}"}}}}'),
        (".npmrc", "//registry.example.com/:_authToken={}\n"),
        (".netrc", "machine h login me password {}\n"),
        (".pgpass", "h:5432:db:me:{}\n"),
    ],
)
def test_the_values_of_a_secret_file_are_masked_anywhere(project, name, content):
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_bytes(content.format(VALUE).encode())
    masked = masker_of(project).mask(f"before {VALUE} after")
    assert masked.startswith("before «masked:")
    assert masked.endswith("» after")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config/database.yml", "production:\r\n  password: {}\r\n"),
        ("compose.yaml", "    environment:\n      POSTGRES_PASSWORD: '{}'\n"),
        ("local.settings.json", '{{"Values": {{"ApiKey": "{}"}}}}'),
        ("appsettings.json", '{{"Main": "Server=db;Password={};"}}'),
        ("application.properties", "spring.datasource.password={}\n"),
        ("terraform.tfstate", '{{"client_secret": "{}"}}'),
        (".docker/config.json", '{{"auths": {{"h": {{"auth": "{}"}}}}}}'),
        (".kube/config", "users:\n- user:\n    token: {}\n"),
        ("wp-config.php", "define('DB_PASSWORD', '{}');"),
        ("site/settings.py", 'SECRET_KEY = "{}"'),
    ],
)
def test_a_random_password_in_a_config_file_is_masked_once_that_is_named(project, name, content):
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_text(content.format(VALUE))
    for paths, shown in (([project / name], ""), ([], f"{name}:3:x"), ([], f"+++ b/{name}\n")):
        masker = Masker({}, [project])
        masker.look(paths, shown)
        assert VALUE not in masker.mask(f"before {VALUE} after")


def test_ordinary_config_and_fixtures_are_left_alone(project):
    texts = {
        "app.yml": f"auth: oauth2provider\nkey: {VALUE}\npassword: ${{DB2PASSWORD}}\n"
        "token: ${{ secrets.S3_TOKEN }}\nsecret: /run/secrets/a1b2c3d4e5f6a7b8c9.txt\n",
        "fr.json": '{"password": "Mot de passe", "js-token": "^4.0.0"}',
        "settings.py": "PASSWORD = base64decode(raw)",
        "tests/reply.json": f'{{"token": "{VALUE}"}}',
    }
    (project / "tests").mkdir()
    for name, text in texts.items():
        (project / name).write_text(text)
    masker = Masker({}, [project])
    masker.look([project / name for name in texts])
    assert [masker.mask(text) for text in texts.values()] == [*texts.values()]


@pytest.mark.parametrize("form", ["{}\n", "12\t{}\n", "-{}\r\n", "a.txt:3:{}\n", "{}\\n"])
def test_a_private_key_is_masked_however_it_is_shown(form):
    masked = Masker({}).mask("".join(map(form.format, KEY.splitlines())))
    assert masked.count("«masked:PRIVATE_KEY") == 3
    assert not [line for line in KEY_LINES if line in masked]


def test_more_secrets_than_are_remembered_are_still_masked():
    text = "".join(f"A_TOKEN={VALUE}{number}x\n" for number in range(700))
    assert VALUE not in Masker({}).mask(text)


@given(st.integers(10, 80))
def test_an_unknown_secret_is_masked_wherever_a_stream_cuts_it(cut):
    text, masker = f"NEW_TOKEN={VALUE} and so on\n", Masker({})
    first, held = masker.mask_stream(text[:cut])
    assert first + masker.mask(held + text[cut:]) == "NEW_TOKEN=«masked:NEW_TOKEN» and so on\n"


def test_looking_for_files_is_bounded_and_never_opens_a_fifo(project, monkeypatch):
    for number in range(1000):
        (project / f"d{number % 40}" / f"e{number}").mkdir(parents=True)
    os.mkfifo(project / ".env")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    masker = Masker({}, [project])
    assert not listed
    masker.look()
    assert 40 < len(ours := [path for path in listed if str(project) in path]) <= 300
    masker.look()
    assert [path for path in listed if str(project) in path] == ours


@pytest.mark.parametrize("value", ["password123", "test-secret-key-for-testing", "Admin1234!"])
def test_a_stock_password_is_left_alone_in_the_projects_tests(value):
    masker = Masker({"ADMIN_PASSWORD": value, "DB_PASSWORD": f"{value}x9Qz"})
    fixture = f'login("ann", "{value}")\nIDEMPOTENCY_KEY=550e8400-e29b-41d4-a716-446655440000'
    assert masker.mask(fixture) == fixture
    assert value not in masker.mask(f"ADMIN_PASSWORD={value} and {value}x9Qz")
