"""The user's files: watching them, saving what a call changes, and putting that back."""
