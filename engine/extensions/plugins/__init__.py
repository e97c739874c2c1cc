"""Plugins: `plugin.json`, their commands, and the processes that extend Tiller."""
