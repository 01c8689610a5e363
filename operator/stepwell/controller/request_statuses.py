"""Writes each ProvisioningRequest's answer into its status."""

import math
from contextlib import suppress
from functools import partial

import structlog

from stepwell.controller.context import Context
from stepwell.core.model.plan import RequestVerdict
from stepwell.kube.errors import ApiError, Conflict, NotFound, NotLeader
from stepwell.manifests.capacity_requests import RequestObject, request_status
from stepwell.manifests.kinds import Kind
from stepwell.manifests.patches import status_patch
from stepwell.manifests.wire import Json

log = structlog.get_logger()

_RETRY = 5


def answer_requests(context: Context, verdicts: list[RequestVerdict], now: float) -> float:
    """Returns when to try again."""
    failed: list[str] = []

    def write(obj: RequestObject, status: Json, state: str) -> None:
        kind, request = Kind.PROVISIONING_REQUEST, obj.request
        patch = status_patch(obj.version, status)
        try:
            with suppress(NotFound, Conflict):  # the watch brings what has changed
                stored = context.kube.patch(
                    kind, request.name, patch, namespace=request.namespace, subresource="status"
                )
                context.inventory.put(kind, stored)
                context.changed()
                log.info("answered a request", request=request.full_name, state=state)
        except (ApiError, NotLeader) as error:  # a lapsed Lease may yet be renewed
            log.warning("could not write", kind=kind.kind, name=request.full_name, error=str(error))
            failed.append(request.full_name)

    jobs = []
    for verdict in verdicts:
        obj, judged = context.inventory.request(verdict.request.full_name), verdict.request
        is_as_judged = obj and (obj.request.uid, obj.request.true_since) == (
            judged.uid,
            judged.true_since,
        )
        if obj and is_as_judged and (status := request_status(obj, verdict, now)) != obj.status:
            jobs.append(partial(write, obj, status, verdict.state))
    if jobs:
        context.workers.run_all(jobs)
    return now + _RETRY if failed else math.inf
