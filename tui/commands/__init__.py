"""Slash commands. Nothing here imports Textual, so every front end can run them."""
