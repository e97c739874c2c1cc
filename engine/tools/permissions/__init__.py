"""Decides whether a call runs, asks or is denied."""
