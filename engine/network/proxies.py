"""Which proxy a request goes through, and what to say when that proxy fails."""

import ipaddress
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

_USUAL_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True, slots=True)
class Proxy:
    url: str  # without the login, so it may be shown
    source: str  # what chose it
    login: tuple[str, str] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"the proxy {self.url} (from {self.source})"

    def refusal(self, answer: str) -> str:
        if answer.startswith("407") or "password" in answer.lower():
            way_out = f"Put a valid USER:PASSWORD@ before the host in {self.source}"
        else:
            way_out = "Have it allow this host, or name the host in NO_PROXY"
        return f"{self} refused: {answer.strip(' .')}. {way_out}"


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str, environ: Mapping[str, str]) -> Proxy | None:
    """A ValueError, which shows no password, if the chosen proxy is of no use."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    # Sorted, so that the lower-case name wins.
    names = {name.lower(): name for name in sorted(environ) if environ[name].strip()}
    if _is_exempt(parts, environ.get(names.get("no_proxy", ""), "")):
        return None
    if name := names.get(f"{parts.scheme}_proxy") or names.get("all_proxy"):
        return _parse(environ[name], name)
    if sys.platform == "darwin" and not names.keys() & {"http_proxy", "https_proxy"}:
        return _of_macos(parts)
    return None


def _of_macos(url: SplitResult) -> Proxy | None:
    from urllib import request

    proxies: dict[str, str] = getattr(request, "getproxies_macosx_sysconf", dict)()
    if not (address := proxies.get(url.scheme)) or request.proxy_bypass(url.netloc):
        return None
    return _parse(address, "the system's settings")


def _parse(address: str, source: str) -> Proxy:
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        scheme = "socks5" if parts.scheme == "socks" else parts.scheme  # as GNOME writes it
        usual_port, host = _USUAL_PORTS[scheme], (parts.hostname or "").encode("idna").decode()
        if not host or " " in host or not host.isprintable():
            raise ValueError
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{parts.port or usual_port}"
    except (KeyError, ValueError):
        raise ValueError(
            f"the proxy must be an http://, https:// or socks5:// address, and {source} is not"
        ) from None
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return Proxy(url, source, login)


def _is_exempt(url: SplitResult, no_proxy: str) -> bool:
    host = (url.hostname or "").rstrip(".")
    port = url.port or _USUAL_PORTS.get(url.scheme)
    for entry in no_proxy.lower().replace(",", " ").split():
        entry = entry.removesuffix(f":{port}") if "::" not in entry or "]" in entry else entry
        try:
            network = ipaddress.ip_network(entry.strip("[]"), strict=False)
            if ipaddress.ip_address(host) in network:
                return True
        except ValueError:
            domain = entry.removeprefix("*.").strip(".")
            if entry == "*" or host == domain or host.endswith(f".{domain}"):
                return True
    return False
