"""What a prompt means: which of its text was typed, and which files it names."""
