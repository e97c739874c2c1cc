"""The prompt, with its queue panel and completions."""
