"""Text, Markdown, code and diffs, turned into terminal rows only when they are on screen."""
