"""HTTP/1.1 to a model's server, on h11 and asyncio.

A full client library takes longer to import than all of the engine, and the first request of
every run would wait for it. Downloads, web pages and MCP, where that is not felt, use httpx2.
"""
