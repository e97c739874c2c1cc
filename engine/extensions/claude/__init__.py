"""Claude Code's names and files, translated to Tiller's."""
