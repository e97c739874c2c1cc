"""Commands, events, log entries and items. Data only."""
