"""A turn: how it starts, advances and ends, with its messages, replies and calls."""
