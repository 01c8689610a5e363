"""The room that a provisioned request has on each node, as its status stores it."""

import re
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from stepwell.core.model.capacity_requests import ProvisioningRequest
from stepwell.core.model.nodes import Node

KEY = "stepwell.dev/booking"
USED = "used"  # its value once the consumers have all come
LIFETIME = 600  # as in Cluster Autoscaler
_LONGEST = 32768  # the API's limit, which leaves some 2,500 nodes booked
_ENTRY = re.compile(r"([0-9a-f]{8}):([0-9]{1,6}(?:,[0-9]{1,6})*)")


def node_id(node: Node) -> str:
    """Short, and not that of a later node of the same name."""
    return blake2b((node.uid or node.name).encode(), digest_size=4).hexdigest()


def as_text(pods: Mapping[str, Sequence[int]]) -> str:
    """`pods` has a count for each pod set, by the node's ID."""
    text = " ".join(f"{node}:{','.join(map(str, counts))}" for node, counts in sorted(pods.items()))
    return text if len(text) <= _LONGEST else text[:_LONGEST].rpartition(" ")[0]


def booking_of(request: ProvisioningRequest) -> dict[str, list[int]]:
    """Empty once its consumers have all come."""
    entries = _ENTRY.findall(request.details.get(KEY, ""))
    booked = {node: [int(each) for each in counts.split(",")] for node, counts in entries}
    return {node: counts for node, counts in booked.items() if len(counts) == len(request.pod_sets)}
