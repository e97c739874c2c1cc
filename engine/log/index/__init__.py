"""Caches behind listing and search. All of it can be deleted, and is rebuilt from the logs."""
