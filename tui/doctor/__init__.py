"""The checks behind `tiller doctor`. None makes a network request."""
