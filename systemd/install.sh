#!/bin/sh
# Installs or upgrades offnorm as a service, from a checkout or from an unpacked bundle.
# The work is done in Python, which is the same on every gateway, as its shell tools are not.
python=${PYTHON:-/usr/bin/python3}
if ! "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "offnorm needs Python 3.11 or newer; name one with: sudo PYTHON=/path/to/python3 $0" >&2
    exit 1
fi
export PYTHONSAFEPATH=1 # root imports nothing from the current folder
exec "$python" -B -c 'import os, sys
sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv.pop(1))))
from installer.command import main
main()' "$0" "$@"
