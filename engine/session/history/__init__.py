"""The conversation so far: requests made from it, summaries of it, and going back in it."""
