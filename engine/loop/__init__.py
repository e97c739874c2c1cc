"""The autonomous loop: a driver that runs one child session per iteration."""
