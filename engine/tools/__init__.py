"""Tools, and the permissions that guard them."""
