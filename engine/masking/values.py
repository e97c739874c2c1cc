"""What counts as a secret: by its variable's name, or by its shape."""

import json
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote

PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
    "TOGETHER_API_KEY",
    "CEREBRAS_API_KEY",
    "VLLM_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_CUSTOM_HEADERS",
    "OPENAI_CUSTOM_HEADERS",
)
_SECRET_WORD = (
    r"(?:[A-Z]*(?:PASSWORD|PASSWD|PASSPHRASE|SECRET)|(?:API|ACCESS|SECRET|PRIVATE)?KEY"
    r"|(?:API|AUTH|ACCESS)?TOKEN|CREDENTIALS?|PASS|PAT|SALT|AUTH|AUTHORIZATION|(?<=_)PWD)"
)
_SECRET_NAME = re.compile(rf"(?<![A-Z]){_SECRET_WORD}(?![A-Z])")
_PASSWORD_NAME = re.compile(r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|_PASS|_PWD)$")
# These say where a secret is or how it is used, or are meant to be seen.
_OPEN_NAME = re.compile(
    r"PUBLISHABLE|PUBLIC_?KEY|^GIT_CONFIG_KEY_|(?:^|_)(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|HOST"
    r"|DOMAIN|TYPE|MODE|METHOD|PROVIDER|BACKEND|HEADER|PREFIX|ALGORITHM|TTL|ENV|VERSION|ID|SHA"
    r"|COMMIT|DIGEST|IMAGE|BUCKET|MODEL|ISSUER|AUDIENCE|COMMAND|HELPER)$"
    r"|(?:IDEMPOTENCY|CACHE|PRIMARY|FOREIGN|PARTITION|SORT|ROUTING)_KEY$"
)
_STAND_IN = re.compile(
    r"(?i)true|false|yes|no|on|off|none|null|nil|\d{1,3}|(.)\1*|(?:my|the)?[-_]?(?:pass(?:word|wd)?"
    r"|secret|token|key|pwd?)|postgres|mysql|redis|root|admin|guest|user|dev(?:elopment)?|local"
    r"|test(?:ing)?|example|dummy|default|required|optional|todo|change[-_]?(?:me|this|it)"
    r"|your[-_ ].*|.*[-_ ]here|(?=.*xxxxx)\D*|.*\.\.\.|.*«masked:.*|<.*>|\[.*\]|\{.*\}"
    r"|%\(?\w*\)?s|\$[A-Z_]+|[$#][{(].*"
)
# What a project's tests and examples use as well as its `.env`.
_FIXTURE = re.compile(
    r"(?i)(?:(?:testing|test|development|dev|local|dummy|fake|example|admin|user|my|super|secret"
    r"|password|pass|api|jwt|key|token|change|me|this|for|in|only|production"
    r"|1234?5?6?7?8?9?)[-_ ]?)++!?"
)
_RANDOM_RUN = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{8,}")
_LONG_RUN = 20
_URL_PASSWORD = re.compile(r"://([^\s:/@\"'«]{0,256}):(?!\d+[?#,;&])([^\s/\"'`«]{1,512})@")
_PARAMETER = re.compile(r"(?i)(?:^|[?&; ])(password|pwd|\w*(?:key|token|secret)|sig)=([^&;\s]+)")
_KEY_BLOCK = re.compile(
    r"BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000}+)"
)
_KEY_LINE = re.compile(r"(?:\\n|(?<![A-Za-z\d+/\\]))([A-Za-z\d+/]{8,}+=*)(?=\\[rn]|\r?$)", re.M)
_ASSIGNED = re.compile(r"=(?<=[A-Z]=)[\"']?([\w+/=.~!@#%^*-]{8,512}+)(?![(\[])")
_CONFIGURED = re.compile(
    r"(?i)(pass(?:word|wd|phrase)|secret|token|auth|(?:api|access|secret|client)[-_.]?key(?:-data)?)"
    r"""["']?[ \t]*(?:=>|[:=]|(?<=["']),)[ \t]*["']?([\w+/=.~!@#%^*&$-]{8,4096}+)(?![(\[{:])"""
)
_NAME_BEFORE = re.compile(r"(?<!\w)[A-Z][A-Z\d_]*\Z")
# Each starts with fixed text, which keeps the search of a flood of output fast.
_TOKENS = {
    re.compile(rf"{start}(?<![A-Za-z\d]{start}){rest}", re.A): name
    for name, start, rest in (
        ("API_KEY", "sk", r"(?:-[\w-]{32,}|_(?:live|test)_\w{16,})"),
        ("GITHUB_TOKEN", "gh", r"[pousr]_\w{30,}"),
        ("GITHUB_TOKEN", "github_pat_", r"\w{30,}"),
        ("GITLAB_TOKEN", "glpat-", r"[\w-]{20,}"),
        ("SLACK_TOKEN", "xox", r"[abeprs]-[\w-]{20,}"),
        ("GOOGLE_API_KEY", "AIza", r"[\w-]{35}(?![\w+/-])"),
    )
}
_UNFINISHED = re.compile(
    rf"(?:{_SECRET_WORD}=[\"']?[^\s\"']*|://[^\s:/@]*:[^\s/@]*"
    r"|(?<![A-Za-z\d])(?:sk[-_]|gh[pousr]_|github_pat_|glpat-|xox.-|AIza)[\w-]*)\Z"
)
_UNFINISHED_CHARS = 600
_SEPARATORS = ("=", '="', "='", ": ", ': "', '": "', '":"', "': '", " = ", ' = "')


class Secret(NamedTuple):
    name: str
    value: str
    # One that could be an ordinary word is masked only between these pairs of texts.
    between: tuple[tuple[str, str], ...] = (("", ""),)


def of_variable(name: str, value: str, *, in_secret_file: bool = False) -> Iterator[Secret]:
    value = value.strip()
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
    label = re.sub(r"\W", "_", name)
    if "PRIVATE KEY" in value and (lines := key_lines(value)):
        yield from (Secret(label, line) for line in lines)
        return
    yield from (found._replace(name=label) for found in by_shape(value))
    for parameter, inner in _PARAMETER.findall(value):
        if _is_distinct(inner) or parameter.lower() in ("password", "pwd"):
            yield from _spellings(label, inner, ((f"{parameter}=", ""),))
    if _OPEN_NAME.search(words) or _is_path(value):
        return
    is_url = re.match(r"[\w+:.-]+://", value)
    if _SECRET_NAME.search(words) and not is_url:
        named = tuple((name + each, "") for each in _SEPARATORS)
        yield from _spellings(label, value, named if _PASSWORD_NAME.search(words) else ())
        # Tools number lines and show them one at a time, and a header's token is used alone.
        for part in (*value.splitlines(), re.sub(r"(?i)^(?:bearer|basic|token) ", "", value)):
            if part != value and len(part.strip()) >= 16:
                yield from _spellings(label, part.strip(), ())
    elif in_secret_file or re.search("WEBHOOK|DSN", words):
        runs = [run for run in _RANDOM_RUN.findall(value) if len(run) >= _LONG_RUN]
        if runs:
            yield from (Secret(label, each) for each in (runs if is_url else [value]))


def by_shape(text: str) -> Iterator[Secret]:
    """Those that any text gives away, whatever it came from."""
    for found in _ASSIGNED.finditer(text):
        name = _NAME_BEFORE.search(text, max(found.start() - 80, 0), found.start())
        if name and _SECRET_NAME.search(name[0]) and not _OPEN_NAME.search(name[0]):
            value = found[1].rstrip(".")
            if _RANDOM_RUN.search(value) and not _is_path(value):
                yield from _spellings(name[0], value, ())
    for user, password in _URL_PASSWORD.findall(text):
        if password != user:
            yield from _spellings("URL_PASSWORD", password, ((f"{user}:", "@"),))
            yield from _spellings("URL_PASSWORD", unquote(password), ())
    for pattern, label in _TOKENS.items():
        for token in pattern.findall(text):
            if _RANDOM_RUN.search(token):
                yield from _spellings(label, token, ())
    yield from (Secret("PRIVATE_KEY", line) for line in key_lines(text))


def in_config(text: str) -> Iterator[Secret]:
    """Among ordinary settings it takes both a secret's name and a random value."""
    for name, value in _CONFIGURED.findall(text):
        longest = max(map(len, _RANDOM_RUN.findall(value)), default=0)
        if longest >= (8 if name[0] in "Pp" else 16) and not _is_path(value):
            yield from _spellings(re.sub(r"\W", "_", name).upper(), value, ())


def key_lines(text: str) -> list[str]:
    """The lines of the private keys in a text, even if they are numbered, quoted or in a diff."""
    found = []
    for block in _KEY_BLOCK.findall(text):
        # Only the last line is short. Code that just names the header has no long one.
        lines = ["", *(line.lstrip("+") for line in _KEY_LINE.findall(block))]
        found += [line for last, line in pairwise(lines) if max(len(last), len(line)) >= 60]
    return [line for line in found if len(line) >= 8]


def unfinished_from(text: str) -> int:
    """Where a shape begins that the next piece of a stream may go on with, or else the end."""
    last_word = re.split(r"\s", text[-_UNFINISHED_CHARS:])[-1]
    return len(text) - len(last_word) if _UNFINISHED.search(last_word) else len(text)


def _spellings(name: str, value: str, between: tuple[tuple[str, str], ...]) -> Iterator[Secret]:
    if not value or _STAND_IN.fullmatch(value):
        return
    if _is_distinct(value):
        escaped = json.dumps(value)[1:-1], quote(value, safe="", errors="replace")
        yield from (Secret(name, each) for each in dict.fromkeys((value, *escaped)))
    elif between:
        yield Secret(name, value, between)


def _is_distinct(value: str) -> bool:
    """Whether ordinary text is unlikely to hold it by chance."""
    if _FIXTURE.fullmatch(value):
        return False
    is_words = re.fullmatch(r"(?:[A-Z]?[a-z]++[-_. ]?)+|[A-Z_]+|[\d.]+", value[:16])
    return len(value.encode(errors="replace")) >= 16 or (len(value) >= 8 and not is_words)


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too."""
    if value.startswith("/"):
        return bool(re.search(r"\.\w+$", value)) or os.path.exists("/" + value.split("/")[1])
    return value.startswith(("~/", "./", "../"))
