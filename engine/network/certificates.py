"""Which certificates are trusted, and what to say when one is not."""

import glob
import os
import ssl
import sys
from collections.abc import Mapping
from functools import lru_cache

from engine import paths

_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
# OpenSSL's codes for a chain that leads to no trusted authority.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)


def tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    """Blocks while certificates load, if they have changed. A ValueError if they cannot."""
    file, folder, extra = (environ.get(name, "") for name in _VARIABLES)
    usual = ssl.get_default_verify_paths()
    sources = [file or usual.openssl_cafile, extra]
    # OpenSSL reads these as it needs them, and then trusts them for as long as the context lives.
    for each in (folder or usual.openssl_capath).split(os.pathsep):
        sources += glob.glob(os.path.join(glob.escape(each), "????????.[0-9]*"))
    return _loaded(file, folder, extra, frozenset((each, paths.stamp(each)) for each in sources))


@lru_cache(maxsize=4)
def _loaded(file: str, folder: str, extra: str, _stamps: object) -> ssl.SSLContext:
    context = _usual_context(file, folder)
    # Node only warns of a missing file, so such a variable may have been stale for years.
    if os.path.isfile(extra):
        try:
            context.load_verify_locations(extra)
        except OSError as error:
            raise ValueError(
                f"the certificates in {extra} (NODE_EXTRA_CA_CERTS) do not load: {error.strerror}"
            ) from None
    return context


def _usual_context(file: str, folder: str) -> ssl.SSLContext:
    if sys.platform == "darwin" and not (file or folder):  # Its certificates are in the keychain.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    usual = ssl.get_default_verify_paths()
    bundle = usual.openssl_cafile if os.path.isfile(usual.openssl_cafile) else None
    try:
        context = ssl.create_default_context(
            cafile=file or bundle, capath=folder or usual.openssl_capath
        )
    except OSError as error:
        raise ValueError(
            f"the certificates in {file or bundle} (SSL_CERT_FILE) do not load: {error.strerror}"
        ) from None
    # As curl has it. The strict checks of Python 3.13 refuse many companies' own authorities.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def distrust(error: BaseException | None) -> str | None:
    """The cause and the way out, if a refused certificate is behind this error."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not error:
        return None
    reason = str(getattr(error, "verify_message", error)).rstrip(".")
    if getattr(error, "verify_code", None) in (None, *_UNKNOWN_AUTHORITY):
        return (
            f"its certificate is not from a trusted authority ({reason}). If your company has "
            "its own, set SSL_CERT_FILE to a PEM file that holds it"
        )
    return f"its certificate is not valid ({reason}). Check the address and this machine's clock"
