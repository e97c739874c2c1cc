"""One actor per session, and the handlers that decide what it does."""
