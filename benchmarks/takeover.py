"""How long pods that arrive just as the leader goes wait for the standby's request."""

import time
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Row, fresh, settled_operator
from stepwell_lab.lab import Lab


def run(lab: Lab, options: Namespace) -> Iterator[Row]:
    for how, clean in (("a clean stop", True), ("a kill", False)):
        times = [once(lab, clean) for _ in range(options.runs)]
        result = f"{median(times):.2f} s, at worst {max(times):.2f} s"
        yield Row(f"from {how} to the standby's request", result)


def once(lab: Lab, clean: bool) -> float:
    fresh(lab)
    lab.add_group("spot", "m5.large", spot=True)
    leader = settled_operator(lab)
    lab.start_operator(wait=False).wait_until_ready()
    time.sleep(3)
    began = time.time()
    (leader.stop if clean else leader.kill)()
    lab.deploy("web", 1, cpu="1500m")
    lab.wait_for(lambda: lab.running("web") == 1, 60)
    assert lab.cloud.launched() == 1, lab.describe()
    return next(call.at for call in lab.cloud.calls if call.buys) - began
