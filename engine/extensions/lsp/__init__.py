"""Language servers: they tell the model what its changes broke, and where a symbol is."""
