"""Tells what a shell line would do, without running it."""
