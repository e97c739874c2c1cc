"""Sessions behind sockets: the host, and the links that reach into other processes."""
