"""The user's `config.toml`, and the choices kept in `state.toml`."""
