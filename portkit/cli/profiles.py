"""`portkit profiles`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from portkit.cli._json import json_option, print_json

if TYPE_CHECKING:
    from portkit.profiles import Profile


@click.command()
@click.argument("names", metavar="[PROFILE]...", nargs=-1)
@json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """List the hardware profiles, or show some in full.

    PROFILE is a built-in name, an architecture such as sm_89, or your own TOML file, which this validates.

    \b
    Examples:
      portkit profiles
      portkit profiles cdna3 sm_89 mi300a.toml
    """
    from portkit.profiles import built_in_names, load_profile

    profiles = [load_profile(name) for name in names or built_in_names()]
    if as_json:
        print_json({"profiles": [_facts(profile) for profile in profiles]})
    elif names:
        click.echo("\n\n".join(map(_details, profiles)))
    else:
        rows = [("profile", "arch", "targets", "lanes", "shared KiB", "chip")]
        rows += [
            (p.name, p.arch, ", ".join(p.targets), str(p.lanes), str(p.shared_bytes // 1024), p.description)
            for p in profiles
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _facts(profile: "Profile") -> dict[str, Any]:
    facts = vars(profile) | {
        "targets": list(profile.targets),
        "architectures": list(profile.architectures) or None,
        "dtypes": [dtype.name for dtype in profile.dtypes],
        "features": sorted(profile.features),
        "instructions": [f"{instruction.family} {instruction.name}" for instruction in profile.instructions],
        "defaults": asdict(profile.defaults),
        "sources": dict(profile.sources),
    }
    return {key: value for key, value in facts.items() if value is not None}


def _details(profile: "Profile") -> str:
    facts = _facts(profile)
    sources = facts.pop("sources")
    facts["defaults"] = [f"{key}={value}" for key, value in facts["defaults"].items()]
    lines = []
    for key, value in facts.items():
        separator = "\n" + " " * 17 if key == "instructions" else ", "
        text = separator.join(value) or "none" if isinstance(value, list) else value
        lines.append(f"{key:<17}{text}" + (f"  ({sources[key]})" if key in sources else ""))
    return "\n".join(lines)
