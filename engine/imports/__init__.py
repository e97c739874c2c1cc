"""Other agents' sessions, made into Tiller's. Their files are only ever read."""
