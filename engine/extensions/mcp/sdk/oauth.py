"""The SDK's OAuth flow. Sessions share its store, since a refresh token often works only once."""

import asyncio
import hashlib
import os
import sys
import threading
import webbrowser
from collections.abc import Callable

from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    UserAuth,
    authorize_in_browser,
)

from engine import paths


class _Login:
    """One visit to the browser. Only the user may ask for another."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._spent = False

    async def run(self, auth: UserAuth, challenge: Challenge | None) -> None:
        if self._spent:
            raise AuthorizationRequiredError
        self._spent = True
        await authorize_in_browser(auth, challenge, open_url=self._open)

    async def _open(self, url: str) -> None:
        self._announce(f"To log in, open {url}")
        # Without a desktop, `webbrowser` would start a text browser on top of the app.
        if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


async def authorization(url: str, announce_login: Callable[[str], None] | None) -> UserAuth | None:
    """A new login if there is somebody to announce it to, or else the saved one, if any."""
    # Found by the server's URL, not its name: another project may reuse the name.
    folder = paths.data_dir() / "mcp-tokens" / hashlib.sha256(url.encode()).hexdigest()[:32]
    if not announce_login and not folder.is_dir():
        return None
    await asyncio.to_thread(paths.make_private, folder)
    auth = OAuthApp(
        "Tiller",
        store=FileOAuthStore(folder, encryption_key=None),
        authorization_handler=_Login(announce_login).run if announce_login else None,
    ).auth(url, user_id="local")
    # A first login waits for the server's refusal, which says where to log in.
    if announce_login and await auth.get_tokens():
        await auth.authorize()
    return auth
