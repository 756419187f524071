"""Programs from conda-forge, through py-rattler, or else micromamba, mamba or conda."""

import importlib.util
import shutil
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.toolchains.installing import run_step
from portkit.backends.toolchains.packages import install
from portkit.support.errors import ToolchainError

CHANNEL = "conda-forge"


def create(prefix: Path, packages: Sequence[str], what: str, help: str) -> None:
    """Fills the empty folder `prefix`. `what` completes "could not install ..."."""
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    has_rattler = importlib.util.find_spec("rattler") is not None
    if installer and not has_rattler:
        prefix.rmdir()  # These tools insist on making the folder.
        options = ["--yes", "--quiet", "--prefix", str(prefix), "--override-channels", "--channel", CHANNEL]
        run_step([installer, "create", *options, *packages], f"install {what}", help)
        return
    if not has_rattler:
        install(["py-rattler>=0.28"], f"downloading {what}")
    try:
        create_with_rattler(prefix, packages)
    except Exception as error:  # Its errors share no base class.
        raise ToolchainError(f"could not install {what}: {error}", help) from error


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
