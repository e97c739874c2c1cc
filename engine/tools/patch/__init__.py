"""The patch language that GPT models are trained on."""
