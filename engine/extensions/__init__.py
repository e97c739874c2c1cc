"""What users bring along: instructions and hooks."""
