"""What the whole job costs: the real daemon beside a bare polling loop and modpoll."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the command, for the parts that run here
