"""A scratch root, for the real install.sh to work on."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

AS_ROOT = [] if os.geteuid() == 0 else ["fakeroot"]


class Scratch:
    def __init__(self, root, **env):
        self.root, self.config = root, root / "etc/offnorm"
        self.command = root / "usr/local/bin/offnorm"
        self.env = os.environ | {"PYTHON": sys.executable, "ROOT": str(root)} | env

    def with_a_service(self):
        self.root.mkdir(exist_ok=True)
        stand_in = shlex.join(
            [sys.executable, "-IS", str(Path(__file__).with_name("systemctl.py"))]
        )
        (script := self.root / "systemctl").write_text(f'#!/bin/sh\nexec {stand_in} "$@"')
        script.chmod(0o755)
        self.env["SYSTEMCTL"] = str(script)
        return self

    def installer(self, bundle, *options, before=()):
        command = [*before, *AS_ROOT, bundle / "install.sh", "--root", self.root, *options]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=self.env
        )

    def install(self, bundle, *options, succeeds=True, before=()):
        """Returns what it said."""
        with self.installer(bundle, *options, before=before) as installer:
            said = installer.stdout.read()
        assert installer.returncode == (0 if succeeds else 1), said
        assert "Traceback" not in said
        return said

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def systemctl(self, action):
        return self.run(self.env["SYSTEMCTL"], action)

    def offnorm(self, *arguments):
        return self.run(self.command, *arguments, "--config", self.config)

    def json(self, *arguments):
        return json.loads(self.offnorm(*arguments, "--json"))

    def releases(self):
        return sorted(path.name for path in (self.root / "opt/offnorm/releases").iterdir())
