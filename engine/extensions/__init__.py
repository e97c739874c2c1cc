"""What users bring along: instructions, skills, commands, agents, hooks, MCP and plugins."""
