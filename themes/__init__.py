"""Themes as TOML, and their loader."""
