import gc
import sys

gc.set_threshold(20_000)  # Both uses of `gc` are as in `tiller_launcher`, which says why.

from engine.host.process import main  # noqa: E402

main(*map(int, sys.argv[1:]))
gc.freeze()
