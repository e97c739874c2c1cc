"""What `tiller run` needs besides the chat's screens: its flags, and its iterations' commands."""
