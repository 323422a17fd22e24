"""Runs in the virtual machine: a command in and its outcome out, as lines on a serial port."""

import json
import os
import subprocess
import tty

port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with os.fdopen(port, "rb") as commands, os.fdopen(port, "w", 1, closefd=False) as outcomes:
    print("null", file=outcomes)
    for line in commands:
        status, output = subprocess.getstatusoutput(json.loads(line))
        print(json.dumps([status, output]), file=outcomes)
