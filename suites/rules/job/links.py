"""RDMA ports that went down, and transfers that got no answer: the end that those all share is at fault."""

from __future__ import annotations

from collections.abc import Sequence

from seatrial.core.text import counted
from seatrial.parsers.job.events import JobLog
from seatrial.suites.rules.job.ending import has_worked
from seatrial.suites.rules.job.errors import Error
from seatrial.suites.rules.job.origins import Origin, conclude, in_order, origin_of
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.nccl.warnings import abbreviated

_SETTINGS = "Check NCCL_IB_HCA and the subnet; on RoCE also the GID index, the MTU and the routes. "


def judge_port(error: Error, log: JobLog, transfers: Sequence[Error], *, is_hang: bool, stop: str) -> Triage:
    """A port may go down and harm nothing. `is_hang`: ranks timed out, and nothing points to another reason."""
    layout, origin = log.layout, origin_of(error, log)
    message, remedy = error.wording
    events = [event for transfer in transfers for event in transfer.events]
    ends = {layout.host_of(e.writer, e.file) for e in events} | {layout.name(e.fields.get("peer", "")) for e in events}
    ups = (event for group in log.errors.values() if group.name == "port_up" for event in group.events.values())
    recovered = {layout.host_of(event.writer, event.file) for event in ups}
    stopped = set(origin.hosts) if is_hang and not transfers else ends
    # After a flap, only transfers that failed for no other reason show that it lasted too long.
    if guilty := in_order(h for h in origin.hosts if (h in ends and not stop if h in recovered else h in stopped)):
        origin = origin if guilty == origin.hosts else Origin(guilty)
        return conclude(Cause.HARDWARE, origin, message, log.quote(error.first), remedy, drain=not origin.is_inferred)
    if origin.is_widespread:
        message += ". Most hosts report it, which points to something that they share"
    else:
        message += ", and came back" if recovered.intersection(origin.hosts) else ""
        message += ". The log does not show that this stopped it"
    return conclude(Cause.UNDETERMINED, origin, message, log.quote(error.first), remedy)


def judge_links(error: Error, log: JobLog, *, follows_timeout: bool, rivals: Sequence[Error], stop: str) -> Triage:
    """`rivals` are the log's other causes. `stop` says how the job was being stopped at about that time, if it was."""
    layout = log.layout
    paths = {
        (layout.host_of(event.writer, event.file), layout.name(event.fields["peer"]), event.fields.get("device"))
        for event in error.events
        if "peer" in event.fields
    }
    # PyTorch repeats NCCL's last error without its host.
    paths = {path for path in paths if path[0]} or paths
    pairs = {frozenset((writer, peer)) for writer, peer, _ in paths}
    peers = {peer for _, peer, _ in paths}
    shared = peers if len(peers) == 1 else frozenset.intersection(*pairs) if pairs else set()
    suspects = in_order(shared) if len(shared) == 1 else ()
    message, remedy = error.wording
    quote = log.quote(*error.events[:3])
    if log.has_start and not has_worked(log):
        message += ", before the job had done any work"
        return conclude(Cause.CONFIG, Origin(suspects if len(pairs) > 1 else ()), message, quote, _SETTINGS + remedy)
    if not suspects:
        ends = abbreviated(in_order(end for pair in pairs for end in pair))
        message += f". No one host is common to the paths{f' between {ends}' if ends else ''}"
        return conclude(Cause.UNDETERMINED, Origin(), message, quote, remedy)
    others = in_order(end for pair in pairs for end in pair - {*suspects})
    adapters = {device for _, peer, device in paths if peer in suspects and device}
    # Between two hosts every path has both ends in common.
    if len(others) < 2 and (len(adapters) < 2 or (log.has_start and layout.host_count() <= 2)):
        message += f" to {suspects[0]}. With one witness, either end or a switch may be at fault"
        return conclude(Cause.UNDETERMINED, Origin(suspects), message, quote, remedy)
    if follows_timeout:
        message += f" to {suspects[0]}. Ranks had timed out before, and one that gives up stops answering too"
        return conclude(Cause.UNDETERMINED, Origin(suspects), message, quote, remedy)
    # No order is known between files, or between hosts' lines. A host whose own transfers failed was still running.
    is_witness = any(writer in suspects for writer, _, _ in paths)
    rival = next((e for e in rivals if not is_witness and origin_of(e, log).hosts == suspects), None)
    if other := rival.wording[0] if rival else stop:
        message += f" to {suspects[0]}. A process that has ended stops answering too, and this may have come first: "
        quote = log.quote(*error.events[:2], rival.first) if rival else quote
        return conclude(Cause.UNDETERMINED, Origin(suspects), message + other, quote, remedy)
    witnesses = counted(len(others), "host") if len(others) > 1 else counted(len(adapters), "adapter")
    message += f": {witnesses} lost {suspects[0]}" + (f". Its victims are {abbreviated(others)}" if others else "")
    return conclude(Cause.HARDWARE, Origin(suspects), message, quote, remedy, drain=True)
