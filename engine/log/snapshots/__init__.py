"""A private git store of the files that the model changes. See docs/file-snapshots.md."""
