"""Checkouts of one repository side by side: making, setting up, merging and removing them."""
