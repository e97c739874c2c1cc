"""Modals: sheets that open above the prompt and take the keys."""
