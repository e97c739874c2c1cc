"""Panels under the transcript. None is imported or mounted until it has something to show."""
