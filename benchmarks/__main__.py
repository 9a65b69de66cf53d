"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them, one after another."""

import subprocess
import sys

NAMES = (
    "kernel loading serving writing guest tracking stress readers calls by_rating schemas accuracy "
    "replay next_item shop problems attacks purchases placements rules threshold scale"
)

failed = []
for name in sys.argv[1:] or NAMES.split():
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
