"""Installs conda-forge packages where no conda is at hand: conda_install.py PREFIX PIN..."""

import asyncio
import os
import sys

# scripts/tools installs it only where there is no conda.
from rattler import VirtualPackage, install, solve  # type: ignore[import-not-found]


async def create(prefix: str, pins: list[str]) -> None:
    records = await solve(["conda-forge"], pins, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # rattler's own threads can crash an interpreter that is shutting down.
    os._exit(0)
