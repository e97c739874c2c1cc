"""One module for each `tiller NAME`. Its docstring is the description in `--help`."""
