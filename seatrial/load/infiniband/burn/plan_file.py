"""Write and read a burn plan as JSON: its stages, and each link's load in each."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from seatrial.core.errors import UsageError
from seatrial.core.files import read_text
from seatrial.core.structs import replace
from seatrial.load.infiniband.burn.config import BurnConfig
from seatrial.load.infiniband.burn.plan import PLAIN_NAME, BurnPlan, Transfer
from seatrial.parsers.infiniband.topology import Cable, Port

FORMAT_VERSION = 1
_NODE_FIELDS = ("description", "kind", "guid", "lid", "twin")


def link_json(link: Cable) -> dict[str, Any]:
    ends = ({"node": port.name, "guid": port.guid, "port": port.number} for port in link)
    return dict(zip(("from", "to"), ends, strict=True))


def plan_text(plan: BurnPlan) -> str:
    def hca(port: Port) -> dict[str, Any]:
        return {"host": port.host, "hca": port.hca} | ({"port": port.number} if port.number != 1 else {})

    def flow(f: Transfer) -> dict[str, Any]:
        return {"src": hca(f.source), "dst": hca(f.target), "gbit_s": round(f.gbit_s, 3), "limited": f.is_limited}

    nodes = {port.node: port for port, _ in plan.links}
    index = {node: number for number, node in enumerate(nodes)}
    offered = plan.loads.T.round(7).tolist()
    document = {
        "version": FORMAT_VERSION,
        "stages": [list(map(flow, stage)) for stage in plan.stages],
        "stage_seconds": plan.config.stage_seconds,
        "min_link_percent": round(100 * plan.config.min_fraction, 3),
        "max_link_percent": round(100 * plan.config.max_fraction, 3),
        "routing": plan.routing,
        "routes_sha256": plan.routes_sha256,
        "left_out": plan.left_out,
        "unreachable": list(map(link_json, plan.unreachable)),
        "underloaded": [link_json(link) | {"percent": round(100 * share, 1)} for link, share in plan.underloaded],
        "nodes": [{name: getattr(port, name) for name in _NODE_FIELDS} for port in nodes.values()],
        # A row for each directed link, as there are tens of thousands.
        "links": [
            [index[a.node], a.number, index[b.node], b.number, gbit_s, loads]
            for (a, b), gbit_s, loads in zip(plan.links, plan.gbit_s.tolist(), offered, strict=True)
        ],
    }
    return "{\n" + ",\n".join(f'"{name}": {json.dumps(value)}' for name, value in document.items()) + "\n}\n"


def read_plan(path: Path) -> BurnPlan:
    try:
        document = json.loads(read_text(path))
        if document["version"] > FORMAT_VERSION:
            raise UsageError(f"{path}: format version {document['version']} needs a newer seatrial")
        return _plan_of(document)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not a burn's plan, or a damaged one ({type(error).__name__}: {error})") from None


def _plan_of(document: dict[str, Any]) -> BurnPlan:
    nodes = [Port(number=0, **{name: node[name] for name in _NODE_FIELDS}) for node in document["nodes"]]
    rows = document["links"]
    links = [(replace(nodes[a], number=int(i)), replace(nodes[b], number=int(j))) for a, i, b, j, _, _ in rows]
    hcas: dict[Any, Port] = {(a.host, a.hca, a.number): a for a, _ in links if a.kind == "hca"}

    def hca(end: dict[str, Any]) -> Port:
        if not (PLAIN_NAME.fullmatch(end["host"]) and PLAIN_NAME.fullmatch(end["hca"])):
            raise ValueError(f"{end} is not a valid host and HCA")
        return hcas[end["host"], end["hca"], end.get("port", 1)]

    stages = [
        [Transfer(hca(flow["src"]), hca(flow["dst"]), float(flow["gbit_s"]), flow["limited"]) for flow in stage]
        for stage in document["stages"]
    ]
    min_fraction, max_fraction = (document[f"{end}_link_percent"] / 100 for end in ("min", "max"))
    config = BurnConfig(min_fraction, max_fraction, int(document["stage_seconds"]))
    loads = np.array([row[5] for row in rows], dtype=float).T
    if not all(stages) or loads.shape != (len(stages), len(links)) or config.stage_seconds < 1:
        raise ValueError("its stages and links do not agree")
    gbit_s = np.array([row[4] for row in rows], dtype=float)
    left_out = {host: str(reason) for host, reason in dict(document["left_out"]).items()}
    return BurnPlan(config, document["routing"], stages, links, gbit_s, loads, document["routes_sha256"], left_out)
