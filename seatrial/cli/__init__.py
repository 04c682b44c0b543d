"""The `seatrial` command. Each subcommand is a module here, imported only when it is used."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from seatrial import __version__
from seatrial.cli.completion import offer_values
from seatrial.core.errors import UsageError
from seatrial.core.garbage import collect_less_often, skip_collection_at_exit
from seatrial.core.signals import graceful_stop
from seatrial.core.text import printable
from seatrial.reporting.verdict import EXIT_UNKNOWN, EXIT_USAGE

COMMANDS = {
    "bundle": "Pack a run for support.",
    "capture": "Record a workload's launch.",
    "checks": "List the catalogue of checks.",
    "demo": "Show a report on a recorded, simulated cluster.",
    "diagnose": "Collect facts without judging them.",
    "diff": "Compare two runs.",
    "fabric": "Work on a whole InfiniBand fabric: links, cabling, ufm, burn.",
    "fix": "Show a repair, make it, or reverse it.",
    "history": "Keep runs, and show trends.",
    "init": "Start a site folder.",
    "inspect": "Judge saved or pasted tool output.",
    "nccl-env": "Print the NCCL settings that match the hosts.",
    "replay": "Judge a run again, offline.",
    "report": "Render a run's records, or an acceptance campaign.",
    "run": "Validate hosts, and write the reports.",
    "triage": "Say why a job ended, and where that began.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        if ctx.resilient_parsing:
            offer_values(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Complete from `COMMANDS`, because click would import every command to read its help."""
        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(sorted(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        collect_less_often()
        skip_collection_at_exit()
        try:
            return super().invoke(ctx)
        except UsageError as error:
            _stop(str(error), EXIT_USAGE)
        except BrokenPipeError:
            raise
        except OSError as error:
            _stop(f"{error.filename or 'I/O error'}: {error.strerror or error}", EXIT_USAGE)
        except KeyboardInterrupt:
            _stop("interrupted", EXIT_UNKNOWN)


def _stop(message: str, code: int) -> None:
    from seatrial.core.masking import mask_message  # Imported late, to keep --help quick.

    click.echo(f"seatrial: {printable(mask_message(message))}", err=True)
    sys.exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="seatrial")
def main() -> None:
    """Validate GPU clusters: which part is broken, what shows it, and what to do.

    Exits 0 with no fault, 1 with any `fail`, 2 on bad usage or input, and 3 with `unknown` but no `fail`.
    """
    click.get_current_context().with_resource(graceful_stop())
