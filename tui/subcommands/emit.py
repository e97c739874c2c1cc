"""`tiller emit`."""

from engine.loop.emitting import main

__all__ = ["main"]
