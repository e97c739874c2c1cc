"""The session's side of a review: the changes, comments on them, and reverts."""
