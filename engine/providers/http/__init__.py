"""HTTP to a model's server, on httpcore2.

That is the layer under httpx2, and half as slow to import, which the first request of every run
waits for. Downloads, web pages and MCP, where that is not felt, use httpx2.
"""
