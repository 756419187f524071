"""Programs from conda-forge, through py-rattler."""

import shutil
from collections.abc import Sequence
from pathlib import Path

CHANNEL = "conda-forge"


def create_with_rattler(prefix: Path, packages: Sequence[str]) -> None:
    import asyncio

    import rattler

    downloads = prefix / ".downloads"

    async def create() -> None:
        gateway = rattler.Gateway(cache_dir=downloads / "lists")
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], packages, gateway=gateway, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    asyncio.run(create())
    shutil.rmtree(downloads)
