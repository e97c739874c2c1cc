"""Names, keys, windows, prices and the picker's rows."""

import os
import subprocess
from dataclasses import replace

import keyring
import msgspec
import pytest
from keyring.backend import KeyringBackend

from engine import paths
from engine.config.schema import Config
from engine.errors import UsageError
from engine.protocol.items import Usage
from engine.providers import prices
from engine.providers.keys import KeySource, store_key
from engine.providers.model import Request
from engine.providers.registry import default_model, key_providers, list_models, open_model
from engine.providers.table import endpoint_of

WORK = msgspec.convert(
    {
        "providers": {"work": {"base_url": "http://localhost:1/v1", "api_key_env": "WORK_KEY"}},
        "models": {"work/big": {"context_window": 9000, "price": {"input": 1, "output": 2}}},
    },
    Config,
)
LLAMA_CPP = {
    "/v1/models": {"data": [{"id": "fake-model", "owned_by": "llamacpp"}]},
    "/props": {"default_generation_settings": {"n_ctx": 4096}},
}


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        ("claude-sonnet-5-6", None, "Did you mean anthropic/claude-sonnet-5-6"),
        ("openai/", None, "PROVIDER/ID"),
        ("", None, "PROVIDER/ID"),
        ("openai/a\nb", None, "PROVIDER/ID"),
        ("antropic/x", None, "Did you mean anthropic"),
        ("openai/x", "localhost:8000", "not a base URL"),
        ("openai/x", "http://[", "not a base URL"),
        ("openai/x", "http://localhost:port/v1", "not a base URL"),
        ("openai/x", "http://me:secret@localhost/v1", "password"),
    ],
)
def test_bad_names_and_urls_are_explained(name, url, message):
    with pytest.raises(UsageError, match=message):
        open_model(name, Config(), {}, url)


def test_the_provider_may_be_in_any_case_and_the_id_may_hold_slashes():
    assert open_model(" OpenRouter/Qwen/x ", Config(), {}).name == "openrouter/Qwen/x"


@pytest.mark.parametrize(
    ("provider", "environ", "url"),
    [
        ("ollama", {"OLLAMA_HOST": "box"}, "http://box:11434/v1"),
        ("ollama", {"OLLAMA_HOST": ":99"}, "http://127.0.0.1:99/v1"),
        ("ollama", {"OLLAMA_HOST": "https://box/"}, "https://box/v1"),
        ("anthropic", {"ANTHROPIC_BASE_URL": "http://box/proxy"}, "http://box/proxy/v1"),
        ("openai", {"OPENAI_BASE_URL": "http://box/v1/"}, "http://box/v1"),
    ],
)
def test_base_urls_from_the_environment(provider, environ, url):
    endpoint = endpoint_of(provider, Config(), environ)
    assert (endpoint.base_url, endpoint.key_required) == (url, False)


def test_the_default_model_follows_the_keys_that_are_set():
    assert default_model(WORK, {"ANTHROPIC_API_KEY": " "}) is None
    assert default_model(WORK, {"WORK_KEY": "k"}) == "work/big"
    assert default_model(WORK, {"OPENAI_API_KEY": "k"}) == "openai/gpt-6.2-sol"
    *built_in, last = key_providers(WORK)
    assert (built_in[:4], last) == (["anthropic", "openai", "openrouter", "gemini"], "work")
    assert "groq" in built_in and "ollama" not in built_in


@pytest.mark.usefixtures("cold_start")
def test_opening_a_model_imports_nothing_slow():
    code = """
import sys
from engine.config.schema import Config
from engine.providers.registry import default_model, open_model
open_model(default_model(Config(), {"ANTHROPIC_API_KEY": "k"}), Config(), {}).context_window
print({"httpx2", "keyring", "genai_prices", "difflib"} & set(sys.modules))
"""
    assert subprocess.check_output([*paths.PYTHON, "-c", code], text=True) == "set()\n"


async def test_a_key_goes_to_a_private_file_until_there_is_a_keyring(home):
    class MemoryKeyring(KeyringBackend):
        priority = 0

        def set_password(self, service, username, password):
            secrets[service, username] = password

        def get_password(self, service, username):
            return secrets.get((service, username))

    secrets, before = {}, keyring.get_keyring()
    notice = store_key("openai", "first")
    [file] = home.glob("keys/*")
    assert str(file) in notice and file.stat().st_mode & 0o777 == 0o600
    keyring.set_keyring(MemoryKeyring())
    try:
        assert "keyring" in store_key("openai", "second") and not file.exists()
        endpoint = endpoint_of("openai-chat", Config(), {})
        assert await KeySource(endpoint).get() == "second"
        assert await KeySource(replace(endpoint, environ={"OPENAI_API_KEY": "set"})).get() == "set"
    finally:
        keyring.set_keyring(before)


@pytest.mark.parametrize("key", ["", "two words", "a\nb", "ключ"])
def test_what_cannot_be_a_key_is_not_stored(key):
    with pytest.raises(UsageError, match="not an API key"):
        store_key("openai", key)


@pytest.mark.parametrize(
    ("provider", "pages", "settings", "window"),
    [
        ("openai-chat", {}, {}, 128_000),
        ("openai-chat", {"/v1/models": {"data": "odd"}}, {}, 128_000),
        ("openai-chat", LLAMA_CPP, {}, 4096),
        ("openai-chat", LLAMA_CPP, {"context_window": 77}, 77),
        (
            "anthropic",
            {"/v1/models": {"data": [{"id": "fake-model", "max_input_tokens": 5}]}},
            {},
            5,
        ),
        (
            "ollama",
            {"/api/ps": {"models": [{"name": "fake-model:latest", "context_length": 8}]}},
            {},
            8,
        ),
    ],
)
async def test_the_window_comes_from_config_else_the_server(
    connect, provider, pages, settings, window
):
    client = connect(provider, [], settings=settings)
    client.server.pages = pages
    await client.model.prepare(print)
    await client.model.warm(Request([]))
    assert client.model.context_window == window


@pytest.mark.own_prices
async def test_prices_are_looked_up_once_and_agree_with_genai_prices(connect, monkeypatch):
    import genai_prices

    paths.write_private(paths.cache_dir() / "prices.json", b"damaged")
    for name in ("gpt-6.2-sol", "gpt-0-unlisted"):
        await connect("openai", ["Hi."], model=name).ask()
    monkeypatch.setattr(prices, "_ask_child", None)
    known, unknown = (
        connect("openai", ["Hi."], model=m) for m in ("gpt-6.2-sol", "gpt-0-unlisted")
    )
    await known.model.prepare(print)
    await unknown.ask()
    assert (known.model.context_window, unknown.model.cost(Usage(1, 1))) == (922_000, None)
    for cached in (1_000, 900_000):  # the second reaches the long-prompt price
        theirs = genai_prices.Usage(
            input_tokens=cached + 300,
            cache_read_tokens=cached,
            cache_write_tokens=200,
            output_tokens=50,
        )
        expected = genai_prices.calc_price(theirs, "gpt-6.2-sol").total_price
        assert known.model.cost(Usage(100, 50, cached, 200)) == pytest.approx(float(expected))


def test_config_gives_prices_and_own_hardware_is_free():
    assert open_model("work/big", WORK, {}).cost(Usage(500_000, 1_000_000, 500_000)) == 3
    assert open_model("ollama/x", WORK, {}).cost(Usage(5, 5)) == 0


@pytest.mark.embedded_model
async def test_the_picker_lists_known_configured_local_and_running_models(serve):
    ollama, llama_cpp = serve([]), serve([])
    llama_cpp.pages = LLAMA_CPP
    hosts = {"OLLAMA_HOST": ollama.url, "LLAMA_CPP_HOST": llama_cpp.url}
    environ = os.environ | hosts | {"WORK_KEY": "k"}
    own = msgspec.structs.replace(WORK.providers["work"], base_url=serve([]).url)
    config = msgspec.structs.replace(WORK, providers={"work": own})
    assert await list_models(config, environ, detect=False)
    assert ollama.connections == llama_cpp.connections == 0
    rows = {row.name: row for row in await list_models(config, environ, detect=True)}
    sonnet, work = rows["anthropic/claude-sonnet-5-6"], rows["work/big"]
    assert (sonnet.context_window, sonnet.input_price, sonnet.ready) == (1_000_000, 2, False)
    assert sonnet.note == "needs ANTHROPIC_API_KEY"
    assert (work.context_window, work.output_price, work.ready) == (9000, 2, True)
    assert rows["llamacpp/fake-model"].context_window == 4096
    assert "ollama/fake-model" in rows and any(name.startswith("local/") for name in rows)


async def test_a_server_that_was_only_found_gets_no_key(serve, chat):
    server = serve(["Hello."])
    server.pages = LLAMA_CPP
    environ = os.environ | {"LLAMA_CPP_HOST": server.url, "OPENAI_API_KEY": "sk-for-openai"}
    rows = await list_models(Config(), environ, detect=True)
    [found] = [row for row in rows if "llama.cpp" in row.note]
    session = await chat(server, model=found.name, base_url=found.base_url, environ=environ)
    await session.say("Hi")
    assert "sk-for-openai" not in str(server.requests[0].headers)
