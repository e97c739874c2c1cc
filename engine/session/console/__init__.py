"""What `engine_command` can run."""
