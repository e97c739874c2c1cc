import sys

from engine.host.process import main

main(*map(int, sys.argv[1:]))
