"""One for each agent: `find` lists its sessions, and `read` gives the live branch of one."""
