"""Markdown as a chat needs it: only what is plainly markup counts as markup.

CommonMark would take characters out of `pkg/__init__.py`, `p*q*r`, `&amp;` and `>= 3`, and drop a
line such as `[1]: note`. So its blocks are narrowed, and the text in them has a reader of its own.
"""
