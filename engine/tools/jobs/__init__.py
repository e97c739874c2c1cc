"""Commands that outlast their call: background jobs and terminal shells."""
