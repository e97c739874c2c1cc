"""The child process of `credential`: a cloud's name as its argument, JSON on stdout."""

import logging
import sys
import time
from contextlib import redirect_stdout
from datetime import UTC

import msgspec

from engine.providers.clouds.credential import Credential

_AWS_GOOD_FOR = 600  # seconds; botocore renews what has less than that left


def _azure() -> Credential:
    from azure.identity import DefaultAzureCredential

    token = DefaultAzureCredential().get_token("https://cognitiveservices.azure.com/.default")
    return Credential(token.token, token.expires_on)


def _bedrock() -> Credential:
    from botocore.session import Session

    session = Session()
    if not (found := session.get_credentials()):
        raise LookupError("there are no AWS credentials")
    keys = found.get_frozen_credentials()
    expires = time.time() + _AWS_GOOD_FOR if keys.token else None
    region = session.get_config_variable("region")
    return Credential(keys.secret_key, expires, keys.access_key, keys.token, region)


def _vertex() -> Credential:
    from google.auth import default
    from google.auth.transport.requests import Request

    found, project = default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    found.refresh(Request())
    expires = found.expiry and found.expiry.replace(tzinfo=UTC).timestamp()
    return Credential(found.token, expires, project=project or found.quota_project_id)


def main() -> None:
    logging.disable()
    try:
        with redirect_stdout(sys.stderr):
            credential = {"azure": _azure, "bedrock": _bedrock, "vertex": _vertex}[sys.argv[1]]()
    except Exception as error:  # Each library has errors of its own.
        sys.exit(str(error) or type(error).__name__)
    sys.stdout.buffer.write(msgspec.json.encode(credential))


if __name__ == "__main__":
    main()
