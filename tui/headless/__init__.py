"""Front ends with no screen: `-p`, a loop as plain text, and the two RPCs."""
