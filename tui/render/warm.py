from tui.render.code import highlight
from tui.render.markdown.parser import parse_blocks


def warm_up() -> None:
    """Load the Markdown parser and the commonest lexers. Blocks, so run it in a thread."""
    parse_blocks("Ready")
    for language in ("python", "bash", "javascript"):
        highlight("ready", language)
