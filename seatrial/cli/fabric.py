"""`seatrial fabric`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

import click

from seatrial.cli import shared
from seatrial.core.console import say
from seatrial.core.errors import NoVerdict, UsageError
from seatrial.core.files import write_private
from seatrial.core.hostnames import fold
from seatrial.core.ownership import check_output, containing
from seatrial.core.regex import regex
from seatrial.core.text import counted, printable
from seatrial.load.infiniband.burn.config import MAX_SECONDS
from seatrial.reporting.records import to_json
from seatrial.reporting.terminal import COLOURS, finding_lines
from seatrial.reporting.verdict import EXIT_UNKNOWN
from seatrial.run.options import HostOptions
from seatrial.tools.fabric.burn.command import BurnOptions, run_burn
from seatrial.tools.fabric.links import check_cabling, check_links
from seatrial.tools.fabric.report import FabricReport
from seatrial.tools.fabric.ufm.report import UfmReport, run_ufm

_PATH = click.Path(path_type=Path)
_PLAN_HELP = "A cabling plan, as a spreadsheet saves it. Default for hosts: `ib.cabling` in the inventory."
_files = click.argument("files", nargs=-1, type=_PATH, metavar="[FILE]...")
_plan = click.option("--cabling", "--plan", "plan", type=_PATH, metavar="CSV", help=_PLAN_HELP)
_json = click.option("--json", "as_json", is_flag=True, help="Print the verdict as one JSON object.")
_AGO = regex(r"([0-9]{1,4}) ?([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_ACTIONS = containing("a file of port actions", r'\A\{"switch":[^\n]*"action":"disable_port"')


@click.command()
@_files
@_plan
@click.option("--earlier", multiple=True, type=_PATH, metavar="PATH", help="An earlier listing, --save folder or run.")
@click.option("--save", type=_PATH, metavar="DIR", help="Keep what was read, with the three list files.")
@_json
@shared.host_options
def links(
    files: Sequence[Path],
    plan: Path | None,
    earlier: Sequence[Path],
    save: Path | None,
    as_json: bool,
    host_options: HostOptions,
) -> None:
    """Find links that are down, stuck, narrow, slow or counting errors.

    A FILE is the output of iblinkinfo, ibnetdiscover or ibqueryerrors, or a folder that --save wrote. With none, the
    fabric is read through a host, which needs infiniband-diags and root.
    """
    _print_and_exit(check_links(files, host_options, plan, earlier, save), as_json)


@click.command()
@_files
@_plan
@_json
@shared.host_options
def cabling(files: Sequence[Path], plan: Path | None, as_json: bool, host_options: HostOptions) -> None:
    """Find cables that are missing, swapped or on the wrong switch.

    Without a plan, each host and switch is compared with its peers. A FILE is the output of iblinkinfo or
    ibnetdiscover, or a folder with the three list files. With none, the fabric is read through a host.
    """
    _print_and_exit(check_cabling(files, host_options, plan), as_json)


def _print_and_exit(report: FabricReport, as_json: bool) -> NoReturn:
    status = report.decision.status
    if as_json:
        click.echo(to_json(report.as_json()))
    else:
        for finding in report.findings:
            click.secho(finding.severity.name, fg=COLOURS[finding.severity], bold=True)
            click.echo("\n".join(finding_lines(finding)) + "\n")
        for note in report.notes:
            click.echo(printable(note))
        click.secho(f"{printable(report.summary)}: {status}", fg=COLOURS[status], bold=True)
    sys.exit(report.decision.exit_code)


@click.command()
@click.argument("logs", nargs=-1, metavar="[LOG]...")
@click.option("--since", metavar="TIME", help="Drop older events: 2026-03-01T14:00 by UFM's clock, or 90m, 12h, 7d.")
@click.option("--replaced", multiple=True, metavar="CABLE[@TIME]", help="A replaced cable's SERIAL, or SWITCH:PORT.")
@click.option("--topology", type=_PATH, metavar="FILE", help="A listing: for peers, bad links and what is cut off.")
@click.option("--earlier", multiple=True, type=_PATH, metavar="PATH", help="An earlier listing, to find dead links.")
@click.option("--cabling", type=_PATH, metavar="CSV", help="A cabling plan, to find dead links.")
@click.option("--url", metavar="URL", help="UFM's REST API. Set UFM_TOKEN, or UFM_USERNAME and UFM_PASSWORD.")
@click.option(
    "--ca-file",
    type=_PATH,
    metavar="PEM",
    help="The CA or certificate to trust for --url. Or pin one with UFM_FINGERPRINT.",
)
@click.option("--growth", type=click.FloatRange(0, 86400), metavar="SECONDS", help="Judge --url's counters by growth.")
@click.option("-o", "--output", type=_PATH, metavar="FILE", help="Write the actions here. Default: standard output.")
@shared.host_options
def ufm(logs: Sequence[str], since: str | None, output: Path | None, host_options: HostOptions, **options: Any) -> None:
    """Recommend ports to disable, as JSON lines. It disables none.

    A LOG is an event log, plain or gzipped, a folder of rotated ones, or `-`. With --hosts it is a path on that host.
    With nothing else to read, the default is /opt/ufm/files/log.
    """
    start = _parse_since(since) if since else None
    if output:
        check_output(output, _ACTIONS)
    report, decision = run_ufm(logs, host_options, since=start, **options)
    lines = "".join(f"{to_json(action)}\n" for action in report.actions)
    if output:
        write_private(output, lines)
    else:
        click.echo(lines, nl=False)
    _print_commands(report)
    sys.exit(decision.exit_code)


def _parse_since(text: str) -> datetime:
    if ago := _AGO.fullmatch(text.strip().lower()):
        return datetime.now() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"--since {text}: write 2026-03-01, 2026-03-01T14:00, or an age such as 12h or 7d") from None


def _print_commands(report: UfmReport) -> None:
    """Print the commands to stderr. Everything else is a comment, so the output can be pasted into a shell."""

    def comment(text: str) -> None:
        say(f"# {' '.join(text.splitlines())}")

    for action in report.actions:
        cage = f" (cage {action.cage})" if action.cage else ""
        peer = f" <-> {action.peer}" if action.peer else ""
        comment(f"{action.switch} port {action.port}{cage}{peer}: {action.reason}")
        if action.command:
            say(action.command)
        else:
            comment(f"On the switch's console: {action.switch_command}")
    for code, (count, line) in sorted(report.unknown_codes.items()):
        comment(f"Unknown code {code}, {counted(count, 'event')}: {line}")
    for label, notes in (("WARNING", report.warnings), ("UNKNOWN", report.gaps)):
        for note in notes:
            comment(f"{label}: {note}")
    if report.events_read:
        dropped = ", ".join(f"{count} {reason}" for reason, count in report.events_dropped.items())
        comment(f"Read {counted(report.events_read, 'event')}" + (f"; dropped {dropped}." if dropped else "."))
    device = " Set HCA to a device on this fabric first." if any(action.command for action in report.actions) else ""
    comment(f"{counted(len(report.actions), 'port')} to disable. Nothing was changed.{device}")


@click.command()
@click.option("--topology", type=_PATH, metavar="FILE", help="Only plan, from a listing or the list files' folder.")
@click.option("--routes", type=_PATH, metavar="FILE", help="The output of dump_fts that goes with --topology.")
@click.option("--adaptive", is_flag=True, help="The fabric routes adaptively: plan by equal-cost paths.")
@click.option("--config", type=_PATH, metavar="JSON", help="Throughputs and stage time, under `ib_burn`.")
@click.option("--seconds", type=click.IntRange(1, MAX_SECONDS), metavar="N", help="Stage length. Default: 300.")
@click.option("--hca", multiple=True, metavar="NAME", help="Use only HCAs of this name; give it once for each.")
@click.option("--plan", "plan_file", type=_PATH, metavar="FILE", help="Only plan, and write the plan as JSON.")
@click.option("--script", type=_PATH, metavar="FILE", help="Only plan, and write a standalone ib_burn.sh.")
@click.option("-o", "--output", type=_PATH, metavar="DIR", help="The burn's folder. Default: a new one here.")
@click.option("--resume", type=_PATH, metavar="DIR", help="Run the stages of that burn that did not succeed.")
@click.option("--report", type=_PATH, metavar="DIR", help="Judge that burn's folder again, offline.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and start nothing.")
@click.option("--force", is_flag=True, help="Load hosts even if they are running a job.")
@click.option("--yes", is_flag=True, help="Go ahead even if the fabric carries other hosts.")
@_json
@shared.host_options
def burn(as_json: bool, host_options: HostOptions, **options: Any) -> None:
    """Load every link with ib_write_bw, and prove from the counters that it carried its traffic.

    The hosts need perftest, and one of them infiniband-diags and root.
    """
    result = run_burn(BurnOptions(**options), host_options)
    if isinstance(result, FabricReport):
        _print_and_exit(result, as_json)
    if result:
        for line in result.describe():
            click.echo(printable(line))
        if result.other_hosts:
            click.echo(printable(f"The fabric also carries {fold(result.other_hosts)}."))
        files = " and ".join(str(options[name]) for name in ("plan_file", "script") if options[name])
        say(f"Wrote {files}. No load was started." if files else "No load was started. Save with --plan or --script.")


class _Fabric(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NoVerdict as error:
            say("\n".join(filter(None, (f"seatrial: {error.message}", error.evidence.strip(), error.remedy))))
            sys.exit(EXIT_UNKNOWN)


@click.group("fabric", cls=_Fabric, commands=[links, cabling, ufm, burn])
def command() -> None:
    """Work on an entire InfiniBand fabric: on this machine, through --hosts, or from saved files."""
