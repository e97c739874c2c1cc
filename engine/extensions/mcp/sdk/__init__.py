"""All that touches the `mcp` package. A lease imports this in a thread."""

import logging

# Python prints records that nobody handles, which here means on top of the app.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
