"""The terminal itself: modes, input, clipboard, and every use of Textual's internals for them."""
