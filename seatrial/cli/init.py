"""`seatrial init`."""

from __future__ import annotations

from pathlib import Path

import click

from seatrial.cli import shared
from seatrial.core.site import INVENTORY_NAME
from seatrial.core.structs import replace
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.tools.init.known_good import known_good_expectations
from seatrial.tools.init.new_site import write_site


@click.command("init")
@click.argument("folder", default=".", type=Path, metavar="[DIR]")
@click.option("--from", "known_good", metavar="HOST", help="Write expectations from this known-good host.")
@shared.host_options
def command(folder: Path, known_good: str | None, host_options: HostOptions) -> None:
    """Start a site folder: an inventory, and a place for your own checks, in which pytest validates hosts."""
    if known_good and (folder / INVENTORY_NAME).exists():
        raise click.UsageError(f"{folder / INVENTORY_NAME} exists, and is never overwritten; name another folder")
    hosts = resolve_hosts(replace(host_options, hosts=host_options.hosts or known_good, cluster=None))
    expect: dict[str, object] = {}
    if known_good:
        expect, warnings = known_good_expectations(resolve_hosts(replace(host_options, hosts=known_good)))
        for warning in warnings:
            click.echo(f"Review the expectations, because {known_good} has a warning: {warning.message}", err=True)
    for line in write_site(folder, hosts, expect):
        click.echo(line)
    first = "review" if host_options.hosts else "list your hosts in"
    click.echo(f"Next: {first} {folder / INVENTORY_NAME}, then `seatrial run` or `pytest -m acceptance` there.")
