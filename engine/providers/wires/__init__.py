"""The three wire formats. Nothing here does I/O."""
