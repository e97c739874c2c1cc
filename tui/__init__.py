"""The `tiller` command and its front ends."""
