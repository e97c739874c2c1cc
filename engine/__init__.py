"""Sessions, models and tools. The public API is described in docs/reference/python-api.md."""
