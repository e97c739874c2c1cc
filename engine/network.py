"""The proxy and the certificates that a session's variables choose."""

import os
import ssl
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    from urllib import request

    parts = urlsplit(url)
    # Sorted, so that the lower-case name wins.
    named = {name.lower(): value for name, value in sorted(environ.items())}
    proxies = {n[:-6]: value for n, value in named.items() if value and n.endswith("_proxy")}
    if sys.platform == "darwin" and not proxies and hasattr(request, "getproxies_macosx_sysconf"):
        proxies = request.getproxies_macosx_sysconf()
        direct = request.proxy_bypass_macosx_sysconf(parts.netloc)
    else:
        direct = request.proxy_bypass_environment(parts.netloc, proxies)  # type: ignore[attr-defined]
    if direct or not (address := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    return address if "://" in address else f"http://{address}"


def tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    names = ("SSL_CERT_FILE", "SSL_CERT_DIR")
    file, folder = chosen = [environ.get(name) for name in names]
    if sys.platform == "darwin" and not any(chosen):  # Its certificates are in the keychain.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if chosen == [os.environ.get(name) for name in names]:
        return ssl.create_default_context()
    usual = ssl.get_default_verify_paths()
    bundle = usual.openssl_cafile if os.path.isfile(usual.openssl_cafile) else None
    return ssl.create_default_context(cafile=file or bundle, capath=folder or usual.openssl_capath)
