"""Reviewing changes: a screen of its own, and the same rows as text for line mode."""
