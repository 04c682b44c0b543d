"""Options and output that several subcommands share."""

from __future__ import annotations

import functools
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from seatrial.reporting.gate import Gate
from seatrial.reporting.html import Page
from seatrial.reporting.terminal import report_lines, wrapped
from seatrial.run.options import HostOptions, RunOptions, options_from
from seatrial.run.outputs import write_reports, write_test_reports

Command = Callable[..., None]


def options_as(kind: Any, argument: str) -> Callable[[Command], Command]:
    """Give a command an option for each field of the class, and pass it one instance of the class."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            own = {field.name: given.pop(field.name) for field in fields(kind)}
            command(**given, **{argument: options_from(kind, own)})

        for field in reversed(fields(kind)):
            details = {"is_flag": True} if field.default is False else dict(field.metadata)
            details |= {"help": field.metadata["help"], "multiple": field.default == ()}
            click.option(f"--{field.name.replace('_', '-')}", **details)(with_options)
        return with_options

    return decorate


host_options = options_as(HostOptions, "host_options")
run_options = options_as(RunOptions, "run_options")
strict_option = click.option("--strict", is_flag=True, help="Also exit 1 on a warning, or on anything not tested.")


def echo_lines(lines: Iterable[tuple[str, str]]) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 0
    for text, colour in lines:
        click.secho(wrapped(text, width) if width else text, fg=colour or None, bold=bool(colour))


def report(folder: Path, gate: Gate, history: Path | None = None, *, keep: bool = True, html: bool = True) -> int:
    """Print a finished run's verdict, write its reports unless the folder is temporary, and return the exit code."""
    page, changes = Page(folder), None
    try:
        if history:
            from seatrial.reporting.history import open_history  # Late, as most runs keep none.

            with open_history(history) as database:
                changes = database.add(page.results, just_ended=True)
    finally:
        # The reports are written even if the history cannot be.
        if keep and html:
            write_reports(folder, page, changes)
        elif keep:
            write_test_reports(folder, page.results.summary)
        echo_lines(report_lines(page.results.summary, changes))
    code, notes = gate.decide(page.results, changes)
    echo_lines((note, "") for note in notes)
    if keep:
        click.echo(f"Reports and evidence: {folder}")
    return code
