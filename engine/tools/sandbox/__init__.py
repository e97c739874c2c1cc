"""Confines the commands that no human has approved."""
