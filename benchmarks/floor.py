"""The floor: a script that is told the answer. It decides nothing and stores nothing."""

import time
import uuid

import boto3

from stepwell_lab.lab import Lab


class Script:
    def __init__(self, lab: Lab, ladder: list[str], synchronous: bool = True) -> None:
        self._ladder, self._zone, self._synchronous = ladder, lab.cloud.zones[0], synchronous
        self._sizes = {name: lab.cloud.desired(name) for name in ladder}
        endpoint = lab.cloud.environment()["AWS_ENDPOINT_URL"]
        self._client = boto3.client("autoscaling", self._zone[:-1], endpoint_url=endpoint)
        self._client.describe_auto_scaling_groups(IncludeInstances=False)

    def buy(self, nodes: int) -> None:
        """Ask each group in turn. Only the last has stock."""
        for name in self._ladder:
            group = {"AutoScalingGroupName": name}
            if self._synchronous:
                order = {"RequestedCapacity": nodes, "AvailabilityZones": [self._zone]}
                self._client.launch_instances(**group, **order, ClientToken=str(uuid.uuid4()))
                continue
            self._client.set_desired_capacity(**group, DesiredCapacity=self._sizes[name] + nodes)
            while name != self._ladder[-1] and not self._has_failed(group):
                time.sleep(0.05)

    def _has_failed(self, group: dict[str, str]) -> bool:
        activities = self._client.describe_scaling_activities(**group)["Activities"]
        return any(activity["StatusCode"] == "Failed" for activity in activities)
