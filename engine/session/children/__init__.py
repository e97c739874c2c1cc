"""Sessions that work for another, and what proposes turns."""
