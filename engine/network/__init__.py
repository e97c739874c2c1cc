"""The proxy and the certificates that a session's variables choose, for every kind of request."""
