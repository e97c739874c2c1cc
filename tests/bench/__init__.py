"""Benchmarks. `make bench NAME=race` runs one; docs/performance.md has the method."""
