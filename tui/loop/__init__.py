"""`tiller run` without a screen: plain progress, or the RPC."""
