"""A script that installs one conda-forge package: `download.py SPEC PREFIX`."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def _install(spec: str, prefix: Path) -> None:
    packages = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)
    (prefix / "complete").touch()


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
