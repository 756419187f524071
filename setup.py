"""Installs the top-level folders as subpackages of `portkit`, which pyproject.toml's discovery cannot express."""

from setuptools import find_packages, setup

FOLDERS = {"portkit": "portkit"} | {
    f"portkit.{folder}": folder for folder in ("backends", "translators", "templates", "hw_profiles")
}
DATA = ("j2", "toml", "tsv", "json", "h", "hpp", "cpp", "inc", "html", "css", "lock", "xz")

setup(
    package_dir=FOLDERS,
    packages=[
        name
        for package, folder in FOLDERS.items()
        for name in (package, *(f"{package}.{child}" for child in find_packages(folder)))
    ],
    package_data={"": ["py.typed", *(f"**/*.{suffix}" for suffix in DATA)]},
)
