"""Sorts what a server refuses into what can be done about it."""

import json
import random
import re
import time
from collections.abc import Mapping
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
    "search",  # the web search tool, or what it left in the history
    "refused",
]

LONGEST_WAIT = 120.0  # as in OpenAI's SDK

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|exceeds? (the )?(available |model's )?context|input token count.*exceeds|request_too_large"
)
_WINDOW = r'"n_ctx": (\d+)|> (\d+) maximum|context length is (\d+)|allowed \((\d+)\)'
_QUOTA = r"insufficient_quota|credit.balance|spend_limit|billing_error"
_KEY = r"authentication_error|invalid_api_key|api key not valid|valid api key"
_REASONING = (
    r"invalid_encrypted_content|different conversation|invalid .?signature"
    r"|without its required|reasoning_content.{0,80}(unsupported|not permitted)"
)
_IMAGES = r"image.*(not supported|only supported)|not support.*image|not.*multimodal"
_MEDIA = (
    r"\.(image|pdf|document)\.source|(process|valid|unsupported)[ _]image|image dimensions"
    r"|pdf (pages|specified)"
)
# The codes of the Responses API, which can come inside a stream.
_MEDIA_CODE = r'"code": "(invalid_|unsupported_|empty_)?(base64_)?image\w*"'
_FINAL = r"invalid_request|invalid_prompt|permission_error|_policy|data_residency_mismatch"
_SEARCH = r"web.?search|server_tool_use|search_result|encrypted_index"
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

    def delay(self, attempt: int) -> float:
        if self.wait:
            return self.wait
        return min(8.0, 0.5 * 2.0 ** min(attempt - 1, 4)) * random.uniform(0.75, 1)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    text = body.decode("utf-8", "replace")
    try:
        error = json.loads(text)
    except (ValueError, RecursionError):
        error = "" if text.lstrip().startswith("<") else text
    failure = from_error(error, status)
    if failure.cause in ("passing", "refused") and "x-should-retry" in headers:
        failure.cause = "passing" if headers["x-should-retry"] == "true" else "refused"
    failure.wait = _retry_after(headers)
    return failure


def from_error(error: Any, status: int | None = None) -> Failure:
    """From an error body. One that arrives inside a stream has no `status`."""
    whole = json.dumps(error)[:4000].lower()
    message = " ".join(well_formed(_message(error)).split())[:600].rstrip(".")
    if status:
        message = f"{message} (HTTP {status})" if message else f"HTTP {status}"
    found = re.search(_WINDOW, whole)
    window = int(found[found.lastindex or 0]) if found else None
    return Failure(_cause(status, whole), message or "unknown error", window=window)


def _cause(status: int | None, whole: str) -> Cause:
    if status == 402 or re.search(_QUOTA, whole):
        return "quota"
    if status == 413 or (status != 429 and re.search(_OVERFLOW, whole)):
        return "overflow"
    if status == 401 or re.search(_KEY, whole):
        return "key"
    if re.search(_REASONING, whole):
        return "reasoning"
    if re.search(_MEDIA_CODE, whole):
        return "media"
    if re.search(_IMAGES, whole):
        return "images"
    if status in (None, 400, 422) and re.search(_MEDIA, whole):
        return "media"
    if status in (None, 400, 403, 404, 422) and re.search(_SEARCH, whole):
        return "search"
    if status == 404 or re.search(_NOT_FOUND, whole):
        return "not_found"
    if status is None:
        return "refused" if re.search(_FINAL, whole) else "passing"
    return "passing" if status in (408, 409, 429) or status >= 500 else "refused"


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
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
