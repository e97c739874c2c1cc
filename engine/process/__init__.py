"""Other programs: starting them, reading them, and seeing that none outlives Tiller."""
