"""Sorts what a server refuses into what can be done about it."""

import json
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from engine.surrogates import well_formed

Cause = Literal[
    "passing",  # worth another attempt
    "unreachable",
    "key",
    "quota",
    "overflow",
    "not_found",
    "reasoning",  # the replayed reasoning was refused
    "images",  # the model takes none
    "media",  # some image or PDF in the history is damaged, or over a limit
    "many_images",
    "search",  # the web search tool, or what it left in the history
    "unsupported",  # a gateway's verdict on some field, whatever status it comes with
    "refused",
]

LONGEST_WAIT = 120.0  # as in OpenAI's SDK

LONGEST_BACKOFF = 32.0  # so ten retries outlast two minutes

_OVERFLOW = (
    r"context[_ ]length[_ ]exceeded|exceed_context_size|(prompt|input) (is )?too long"
    r"|maximum (context|prompt|allowed input) (length|size)|request_too_large"
    r"|exceed(s|ed)? (the )?(available |model's |max )?context|input token count.*exceeds"
    r"|exceeded model token limit|reduce the length of the messages|context window exceeds"
    r"|(longer|greater) than the (model's )?context length|prompt token count.{0,30}exceeds"
    r"|prompt exceeds max length|model_context_window_exceeded|range of input length"
    r"|tokens_limit_reached|contextwindowexceeded|input tokens exceed"
)
_WINDOW = (
    r'"n_ctx": (\d+)|> (\d+) maximum|(?:context|prompt) length (?:is |of |\()(\d+)'
    r"|allowed \((\d+)\)|model token limit: (\d+)|with (\d+) maximum context|limit of (\d+)"
)
_SHARED_WINDOW = r"context limit: \d+ \+ (\d+) > (\d+)"  # the output's share, and the whole
_WAIT = r'(?:"retrydelay": "|(?:try again|retry) (?:in|after) )((?:\d+(?:\.\d+)? ?[hms][a-z]* ?)+)'
_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001, "mil": 0.001}
_QUOTA = r"insufficient_quota|credit.balance|spend_limit|billing_error"
_KEY = (
    r"authentication_error|invalid_api_key|api key not valid|valid api key"
    r"|security token included in the request is|bearer token has expired"
)
_REASONING = (
    r"invalid_encrypted_content|different conversation|invalid .?signature"
    r"|without its required|reasoning_content.{0,80}(unsupported|not permitted)"
    r"|(unrecognized|unknown|not permitted).{0,80}reasoning_content|blocks.{0,60}cannot be modified"
)
_IMAGES = r"image.*(not supported|only supported)|not support.*image|not.*multimodal"
_MEDIA = (
    r"\.(image|pdf|document)\.source|(process|valid|unsupported)[ _]image|image dimensions"
    r"|pdf (pages|specified)"
)
_MANY_IMAGES = r"too many images|too much media|number of images|at most \d+ image"
# The codes of the Responses API, which can come inside a stream.
_MEDIA_CODE = r'"code": "(invalid_|unsupported_|empty_)?(base64_)?image\w*"'
_FINAL = r"invalid_request|invalid_prompt|permission_error|_policy|data_residency_mismatch"
_SEARCH = r"web.?search|server_tool_use|search_result|encrypted_index"
_SCHEMA = r"schema for function|input_schema|function_declarations|tools[.\[]\d+\S*parameters"
_NOT_FOUND = r"model_not_found|not_found_error|not a valid model"


class Failure(Exception):
    """One attempt failed."""

    def __init__(
        self, cause: Cause, message: str, wait: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.wait = wait  # what the server asked for
        self.window = window
        self.status: int | None = None
        self.said = ""  # the server's whole error, in lower case
        self.most_retries: int | None = None  # for what time is unlikely to mend

    def delay(self, attempt: int) -> float:
        """A server that names a short wait every time would soon use up the retries."""
        backoff = min(LONGEST_BACKOFF, 0.5 * 2.0 ** min(attempt - 1, 10)) * random.uniform(0.75, 1)
        return self.wait if self.wait and attempt == 1 else max(self.wait or 0, backoff)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    text = body.decode("utf-8", "replace")
    try:
        error = json.loads(text)
    except (ValueError, RecursionError):
        error = "" if text.lstrip().startswith("<") else text
    failure = from_error(error, status)
    if failure.cause in ("passing", "refused") and "x-should-retry" in headers:
        failure.cause = "passing" if headers["x-should-retry"] == "true" else "refused"
    failure.wait = _retry_after(headers) or failure.wait
    return failure


def from_error(error: Any, status: int | None = None) -> Failure:
    """From an error body. One that arrives inside a stream has no `status`."""
    whole = json.dumps(error)[:8000].lower().replace("\\", "")  # Gateways nest JSON in strings.
    message = " ".join(well_formed(_message(error)).split())[:600].rstrip(".")
    if status:
        message = f"{message} (HTTP {status})" if message else f"HTTP {status}"
    if status in (None, 200) and (inner := re.search(r'"code": ([45]\d\d)\b', whole)):
        status = int(inner[1])
    cause = _cause(status, whole)
    failure = Failure(cause, message or "unknown error", _wait_in(whole), _window_in(whole))
    failure.status, failure.said = status, whole
    return failure


def _window_in(whole: str) -> int | None:
    if found := re.search(_SHARED_WINDOW, whole):
        return max(int(found[2]) - int(found[1]), int(found[2]) // 2)
    found = re.search(_WINDOW, whole)
    return int(found[found.lastindex or 0]) if found else None


def _wait_in(whole: str) -> float | None:
    """As in "try again in 1m11.054s", or Google's `RetryInfo`."""
    waits = (
        re.findall(r"([\d.]+) ?(ms|mil|[hms])[a-z]*", text) for text in re.findall(_WAIT, whole)
    )
    return max((sum(float(n) * _SECONDS[unit] for n, unit in each) for each in waits), default=None)


def _cause(status: int | None, whole: str) -> Cause:
    if status == 402 or re.search(_QUOTA, whole):
        return "quota"
    if status == 413 or (status != 429 and re.search(_OVERFLOW, whole)):
        return "overflow"
    if status == 401 or re.search(_KEY, whole):
        return "key"
    if status in (400, 422) and re.search(_SCHEMA, whole):
        return "refused"  # first, since the tool may be named `web_search` or `edit_image`
    if re.search(_REASONING, whole):
        return "reasoning"
    if re.search(_MANY_IMAGES, whole):
        return "many_images"
    if re.search(_MEDIA_CODE, whole):
        return "media"
    if re.search(_IMAGES, whole):
        return "images"
    if status in (None, 400, 422) and re.search(_MEDIA, whole):
        return "media"
    if status in (None, 400, 403, 404, 422) and re.search(_SEARCH, whole):
        return "search"
    if re.search("unsupportedparamserror|tools param requires", whole):
        return "unsupported"
    if status == 404 or re.search(_NOT_FOUND, whole):
        return "not_found"
    if status is None:
        return "refused" if re.search(_FINAL, whole) else "passing"
    return "passing" if status in (408, 409, 429) or status >= 500 else "refused"


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if isinstance(error, dict):
        match error:
            case {"metadata": {"raw": raw} as source} if raw:  # OpenRouter's own message is generic
                with suppress(ValueError, TypeError, RecursionError):
                    raw = json.loads(raw)
                return f"{source.get('provider_name') or 'The provider'} says: {_message(raw)}"
        for key in ("error", "message", "Message", "detail"):
            if error.get(key):
                return _message(error[key])
    return error if isinstance(error, str) else json.dumps(error)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) * unit
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
