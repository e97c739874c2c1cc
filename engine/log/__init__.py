"""The append-only log: writing, replay, listing and search, and file snapshots."""
