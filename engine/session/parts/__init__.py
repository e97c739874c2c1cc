"""The owners of a session's live state. None of them knows the session."""
