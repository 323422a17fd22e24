"""Stands in for `python -m compileall -q FOLDER`, and compiles each text only once for all runs."""

import py_compile
import shutil
import sys
from importlib.util import cache_from_source, source_hash
from pathlib import Path

if __name__ == "__main__":  # pip imports it too
    for source in Path(sys.argv[-1]).rglob("*.py"):
        kept = Path(__file__).with_name(source_hash(source.read_bytes()).hex())
        if not kept.exists():
            by_content = py_compile.PycInvalidationMode.CHECKED_HASH
            py_compile.compile(source, kept, doraise=True, invalidation_mode=by_content)
        (compiled := Path(cache_from_source(source))).parent.mkdir(exist_ok=True)
        shutil.copyfile(kept, compiled)
