"""What a chat does, whichever screen shows it."""
