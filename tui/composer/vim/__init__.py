"""Vim's insert and normal modes for the prompt. Imported only if they are turned on."""
