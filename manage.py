#!/usr/bin/env python3
"""Run sensegraph from a checkout; the installed `sensegraph` command is the same program."""

import sys
from importlib.util import find_spec

if __name__ == "__main__":
    if find_spec("sensegraph") is None:
        sys.exit("sensegraph is not set up for this Python: run `make setup`, then `. .venv/bin/activate`")
    from sensegraph.commands import main

    sys.exit(main())
