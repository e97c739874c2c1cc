"""What `tiller run` needs besides the chat's screens: its flags, plain progress and the RPC."""
