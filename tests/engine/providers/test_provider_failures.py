"""The errors that the vendors' SDKs list, and what is done about each."""

from typing import get_args

import pytest

from engine.providers.failures import from_error, from_response

PASSING = ("server_error", "rate_limit_exceeded", "vector_store_timeout")


def test_a_failed_response_is_retried_only_if_that_can_help():
    from openai.types.responses import ResponseError  # Every worker would wait for it at the top.

    codes = set(get_args(ResponseError.model_fields["code"].annotation))
    assert codes > set(PASSING)
    for code in codes - {"failed_to_download_image"}:  # Tiller sends bytes, never an address.
        expected = "passing" if code in PASSING else "media" if "image" in code else "refused"
        assert from_error({"code": code, "message": "It failed."}).cause == expected, code


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("invalid_request_error", "refused"),
        ("authentication_error", "key"),
        ("billing_error", "quota"),
        ("permission_error", "refused"),
        ("not_found_error", "not_found"),
        ("rate_limit_error", "passing"),
        ("timeout_error", "passing"),
        ("api_error", "passing"),
        ("overloaded_error", "passing"),
    ],
)
def test_an_error_inside_a_messages_stream(kind, cause):
    assert from_error({"type": "error", "error": {"type": kind, "message": "No."}}).cause == cause


def test_a_wait_of_zero_still_backs_off():
    assert from_response(429, {"retry-after": "0"}, b"").delay(1) > 0.3
