"""Sessions, models and tools. The public API is described in docs/python-api.md."""
