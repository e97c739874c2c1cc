"""Models: three wire formats, the embedded model, request building and retries."""
