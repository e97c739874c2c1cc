"""The embedded model: fetched and served by child processes that die with Tiller."""
