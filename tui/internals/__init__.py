"""Every use of Textual beyond its documented API. Check this package on each upgrade."""
