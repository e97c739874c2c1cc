"""The conversation on screen: one widget, however long the session."""
