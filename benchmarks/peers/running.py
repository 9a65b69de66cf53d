"""Runs a peer's script. Peers are slow and deterministic, so their output is kept in the folder
CFDB_PEER_CACHE, if that is set."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def peer_results(key, script, interpreter, frames, *options):
    """`interpreter` is the environment variable that names a Python, or None for this one."""
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(os.environ.get("CFDB_PEER_CACHE", folder)) / f"{key}.json"
        if not kept.exists():
            files = [Path(folder) / f"{place}.parquet" for place in range(len(frames))]
            for frame, file in zip(frames, files, strict=True):
                frame.to_parquet(file)
            python = os.environ[interpreter] if interpreter else sys.executable
            command = [python, Path(__file__).parent / f"{script}.py", *files, *options]
            # The peers' interpreters take cfdb's nDCG and replay from this checkout.
            root = {"PYTHONPATH": str(Path(__file__).parents[2])}
            output = subprocess.check_output(command, env=os.environ | root)
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(output)
        return json.loads(kept.read_text())
