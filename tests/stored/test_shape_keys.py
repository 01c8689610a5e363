"""Promises, holds and refusals are stored under a shape's key, so no release may change one.

A new field goes on `Shape`, with a default. One on a class inside it changes every key.
"""

import pytest

from stepwell.core.model.devices import Claim, DeviceRequest
from stepwell.core.model.pods import HostPort, Placement, PodTerm, Shape, SharedVolume, Spread
from stepwell.core.model.selectors import Requirement, Toleration
from tests.manifests.objects import pod, shape_of

APP = (Requirement("app", "In", ("web",)),)
TERM = PodTerm("kubernetes.io/hostname", APP, ("shop",), (Requirement("team", "Exists"),))
# Each with the key that it first had. Never regenerate these.
FIELDS = {
    "namespace": ("shop", "445a13d1673cf227"),
    "requests": ({"cpu": 250, "memory": 2**30, "pods": 1}, "e16a359777889e52"),
    "labels": ({"app": "web"}, "121ce19672cc256b"),
    "placement": (
        Placement(((APP,),), ((APP,),), (Toleration("gpu", "Exists", "", "NoSchedule"),)),
        "3134a4ff7dafe0c7",
    ),
    "host_ports": ((HostPort(80),), "13d7b7f9d80d0695"),
    "affinity": ((TERM,), "d46a2d502e7fc76c"),
    "anti_affinity": ((TERM,), "a066a5738482c8fc"),
    "spread": ((Spread("topology.kubernetes.io/zone", APP),), "f2c451a3de52638a"),
    "priority": (100, "501cdf6a6aa8635c"),
    "prefer": (("spot",), "86f441fa210b4cb1"),
    "gang": ("shop/train", "0f92475a3bb4d2df"),
    "device_claims": ((Claim(((DeviceRequest("gpu", "class", ("true",)),),)),), "6abfbe9152be3b46"),
    "consumes": ("default/job", "ae4aeece40d050bf"),
    "unjudgeable": ("it has a device claim", "3df6ba9a8ce43f74"),
    "shared_volumes": (
        (SharedVolume("attachable-volumes-csi/ebs", "shop/data"),),
        "6357e1ffa1261ca4",
    ),
}


@pytest.mark.parametrize("field", Shape.__struct_fields__)
def test_each_field_of_a_shape_gives_the_key_that_it_always_has(field):
    value, key = FIELDS[field]
    assert Shape(**{"namespace": "default", "requests": {"pods": 1}, field: value}).key == key


def test_a_pod_as_the_api_server_admits_it_has_the_key_that_it_always_had():
    assert (
        shape_of(pod(metadata={"labels": {"app": "web"}}, restartPolicy="Never")).key
        == "40d8f44230fd8f7c"
    )
