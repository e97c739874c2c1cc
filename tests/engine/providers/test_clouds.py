"""Each cloud gets from Tiller what it gets from its vendor's SDK, at the same scripted server."""

import asyncio
import base64
import json
import os
import struct
import subprocess
import sys
import threading
import urllib.request
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from zlib import crc32

import pytest

from engine.config.models import ProviderConfig
from engine.config.schema import Config
from engine.protocol.items import SystemItem, UserItem
from engine.providers.clouds import credential
from engine.providers.clouds.bedrock import EventStream
from engine.providers.failures import Failure
from engine.providers.model import ModelError, Request
from engine.providers.registry import default_model, open_model

CLAUDE_ON_AWS = "us.anthropic.claude-sonnet-5-6-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"


def frame(payload, **headers):
    head = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    whole = prelude + struct.pack(">I", crc32(prelude)) + head + body
    return whole + struct.pack(">I", crc32(whole))


def chunk(event):
    payload = {"bytes": base64.b64encode(event).decode(), "p": "abcd"}
    return frame(payload, message_type="event", event_type="chunk", content_type="application/json")


@pytest.fixture
def cloud(serve, monkeypatch):
    """Takes any address, keeps the request, and has a strict scripted model answer it."""
    model, seen = serve(lambda _: "Hello."), []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            raw = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/token":
                return self.answer(
                    "application/json", b'{"access_token": "ya29", "expires_in": 3600}'
                )
            headers = {name.lower(): value for name, value in self.headers.items()}
            seen.append(SimpleNamespace(target=self.path, headers=headers, body=json.loads(raw)))
            route = next(
                (r for r in ("/responses", "/chat/completions") if r in self.path), "/messages"
            )
            body = json.dumps(json.loads(raw) | {"model": "m", "stream": True}).encode()
            with urllib.request.urlopen(model.url + route, body) as reply:
                events = reply.read()
            if "invoke-with" not in self.path:
                return self.answer("text/event-stream", events)
            data = (line[6:] for line in events.splitlines() if line.startswith(b"data: "))
            self.answer("application/vnd.amazon.eventstream", b"".join(map(chunk, data)))

        def answer(self, kind, data):
            self.send_response(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", len(data))
            self.end_headers()
            self.wfile.write(data)

    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        server.shutdown()


async def greet(name, **provider):
    config = Config(providers={name.partition("/")[0]: ProviderConfig(**provider)})
    model = open_model(name, config, dict(os.environ))
    try:
        await model.prepare(lambda _: None)
        request = Request([SystemItem("Be brief."), UserItem("Hi")], retries=0)
        assert (await model.complete(request, lambda _: None)).item.text == "Hello."
    finally:
        await model.aclose()


def same_again(cloud, create, model, *compared):
    """The SDK is given Tiller's fields, less those that are the SDK's to place."""
    (ours,) = cloud.seen
    fields = {
        k: v
        for k, v in ours.body.items()
        if k not in ("model", "stream", "anthropic_version", "anthropic_beta")
    }
    needed = {name: fields.pop(name) for name in ("messages", "max_tokens") if name in fields}
    assert list(create(model=model, stream=True, **needed, extra_body=fields, timeout=30))
    theirs = cloud.seen[1]
    assert (ours.target, ours.body) == (theirs.target, theirs.body)
    for name in ("authorization", "api-key", "anthropic-version", "anthropic-beta", *compared):
        if "AWS4" not in ours.headers.get(name, ""):
            assert ours.headers.get(name) == theirs.headers.get(name), name
    return ours, theirs


@pytest.mark.parametrize(
    ("variable", "wire"),
    [("AZURE_OPENAI_API_KEY", None), ("AZURE_OPENAI_AD_TOKEN", "openai-chat")],
)
async def test_azure(cloud, monkeypatch, variable, wire):
    from openai import AzureOpenAI

    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{cloud.url}/")
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    monkeypatch.setenv(variable, "secret")
    await greet("azure/my-gpt", wire=wire)
    with AzureOpenAI() as sdk:
        same_again(cloud, (sdk.chat.completions if wire else sdk.responses).create, "my-gpt")


async def test_azure_without_a_version_or_key_uses_v1_and_the_sign_in(cloud, monkeypatch, tmp_path):
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    from openai import OpenAI

    (az := tmp_path / "az").write_text(
        '#!/bin/sh\ncase "$*" in *cognitiveservices.azure.com*) ;; *) exit 1;; esac\n'
        'echo \'{"accessToken": "from-az", "expires_on": 4000000000}\'\n'
    )
    az.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", cloud.url)
    await greet("azure/my-gpt")
    scope = "https://cognitiveservices.azure.com/.default"
    token = get_bearer_token_provider(DefaultAzureCredential(), scope)
    with OpenAI(base_url=f"{cloud.url}/openai/v1/", api_key=token) as sdk:
        ours, _ = same_again(cloud, sdk.responses.create, "my-gpt")
    assert ours.headers["authorization"] == "Bearer from-az"


@pytest.mark.parametrize(
    "target",
    ["/openai/responses?api-version=9", "/openai/deployments/d/chat/completions?api-version=9"],
)
async def test_azure_takes_the_whole_address_that_its_portal_shows(cloud, monkeypatch, target):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "secret")
    await greet("azure/d", base_url=cloud.url + target)
    assert (cloud.seen[0].target, cloud.seen[0].headers["api-key"]) == (target, "secret")


async def test_bedrock_with_a_key_needs_no_library(cloud, monkeypatch):
    from anthropic import AnthropicBedrock

    monkeypatch.setattr(credential, "find_spec", lambda _: None)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", cloud.url)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ABSK")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: one, two\nX-Team: blue")
    await greet(f"bedrock/{CLAUDE_ON_AWS}")
    with AnthropicBedrock(aws_region="eu-west-1") as sdk:
        ours, _ = same_again(cloud, sdk.messages.create, CLAUDE_ON_AWS, "x-team")
    assert ours.body["thinking"]["type"] == "adaptive"  # It is known behind AWS's name.


async def test_bedrock_signs_with_the_profiles_keys_and_region(cloud, monkeypatch, tmp_path):
    from anthropic import AnthropicBedrock
    from anthropic._cloud_clients.aws._auth import get_auth_headers

    from engine.providers.clouds.bedrock import Bedrock

    (file := tmp_path / "aws").write_text(
        "[profile work]\nregion = eu-west-1\naws_access_key_id = AKID\n"
        "aws_secret_access_key = secret\naws_session_token = token\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", cloud.url)
    monkeypatch.setattr(
        "botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2, tzinfo=UTC)
    )
    bodies, post = [], Bedrock.post
    monkeypatch.setattr(Bedrock, "post", lambda *args: bodies.append(args[-1]) or post(*args))
    await greet(f"bedrock/{ARN}")
    with AnthropicBedrock() as sdk:
        ours, theirs = same_again(
            cloud, sdk.messages.create, ARN, "x-amz-security-token", "x-amz-date"
        )
    scope = "AWS4-HMAC-SHA256 Credential=AKID/20260102/eu-west-1/bedrock/aws4_request"
    assert [each.headers["authorization"].split(",")[0] for each in (ours, theirs)] == [scope] * 2
    # The SDK has more headers to sign, so it is asked to sign Tiller's.
    signed = get_auth_headers(
        method="POST",
        url=cloud.url + ours.target,
        headers={"content-type": "application/json"},
        data=bodies[0],
        region="eu-west-1",
        profile="work",
        service_name="bedrock",
        **dict.fromkeys(("aws_access_key", "aws_secret_key", "aws_session_token")),
    )
    assert ours.headers["authorization"] == signed["Authorization"]


@pytest.mark.parametrize(
    ("kind", "message", "cause"),
    [
        ("throttlingException", "Too many tokens, please wait before trying again.", "passing"),
        ("modelStreamErrorException", "An error occurred.", "passing"),
        ("validationException", "Input is too long for requested model.", "overflow"),
    ],
)
def test_bedrocks_stream_is_cut_anywhere_and_its_exceptions_are_sorted(kind, message, cause):
    stream = EventStream()
    data = chunk(b'{"type":\n"ping"}') * 2
    assert (
        b"".join(stream.unframe(bytes([byte])) for byte in data)
        == b'data: {"type":\ndata: "ping"}\n\n' * 2
    )
    with pytest.raises(Failure, match=message.rstrip(".")) as raised:
        stream.unframe(frame({"message": message}, message_type="exception", exception_type=kind))
    assert raised.value.cause == cause


async def test_vertex(cloud, monkeypatch, tmp_path):
    from anthropic import AnthropicVertex
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "mine",
        "client_email": "robot@example.com",
        "private_key": key.decode(),
        "token_uri": f"{cloud.url}/token",
    }
    (file := tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", f"{cloud.url}/v1")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    await greet("vertex/claude-sonnet-4-5@20250929")
    with AnthropicVertex(project_id="mine") as sdk:
        ours, _ = same_again(cloud, sdk.messages.create, "claude-sonnet-4-5@20250929")
    assert ours.headers["authorization"] == "Bearer ya29"
    await greet("vertex/gemini-3-pro")
    assert (cloud.seen[2].target, cloud.seen[2].body["model"]) == (
        "/v1/projects/mine/locations/us-east5/endpoints/openapi/chat/completions",
        "google/gemini-3-pro",
    )


@pytest.mark.parametrize("region", ["global", "eu", "us-east5"])
async def test_the_usual_addresses_are_the_sdks(region):
    from anthropic import AnthropicBedrock, AnthropicVertex

    environ = {"CLOUD_ML_REGION": region, "AWS_REGION": region, "AWS_BEARER_TOKEN_BEDROCK": "k"}
    vertex, bedrock = (
        open_model(n, Config(), environ)._access for n in ("vertex/claude-x", "bedrock/x")
    )
    await bedrock.key()
    assert f"{vertex.endpoint.base_url}/" == AnthropicVertex(region=region).base_url
    assert bedrock.endpoint.base_url == str(AnthropicBedrock(aws_region=region).base_url).rstrip(
        "/"
    )


@pytest.mark.parametrize("name", ["azure/x", "bedrock/x", "vertex/claude-x"])
async def test_a_missing_extra_is_named_with_its_command(cloud, monkeypatch, name):
    monkeypatch.setattr(credential, "find_spec", lambda _: None)
    with pytest.raises(ModelError, match=rf"pip install 'tiller-tui\[{name.partition('/')[0]}\]'"):
        await greet(name, base_url=cloud.url)


async def test_a_failed_sign_in_says_how_to_sign_in(cloud):
    with pytest.raises(ModelError, match=r"no AWS credentials\. Run `aws configure`"):
        await greet("bedrock/x", base_url=cloud.url)


def test_claude_codes_variables_choose_the_cloud_and_model():
    environ = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": "k"}
    assert default_model(Config(), environ) == "bedrock/global.anthropic.claude-sonnet-5-6"
    environ = {"CLAUDE_CODE_USE_VERTEX": "true", "ANTHROPIC_MODEL": "claude-opus-5-6"}
    assert default_model(Config(), environ) == "vertex/claude-opus-5-6"


async def test_no_clouds_library_loads_for_another_provider(serve):
    program = (
        "import sys, tiller_launcher\ntry: tiller_launcher.main()\nexcept SystemExit: pass\n"
        "print([m for m in sys.modules if {'botocore', 'azure', 'clouds'} & {*m.split('.')}])"
    )
    argv = [
        sys.executable,
        "-Pc",
        program,
        "-p",
        "Hi",
        "-m",
        "openai/x",
        "--base-url",
        serve(["Hello."]).url,
    ]
    done = await asyncio.to_thread(
        subprocess.run, argv, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.stdout.split() == ["Hello.", "[]"]
