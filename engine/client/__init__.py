"""The caller's side of a session, wherever that session runs."""
