"""DRA objects, with the names and attributes that NVIDIA's and Neuron's drivers use."""

from collections.abc import Mapping, Sequence
from typing import Any

from stepwell_lab.api import Object

NVIDIA, NEURON = "gpu.nvidia.com", "neuron.aws.com"
_API = "resource.k8s.io/v1"


def device(name: str, capacity: Mapping[str, str] = {}, **attributes: str | int | Object) -> Object:
    """Text is a string, a number an int, and any other attribute is given with its type."""
    typed = {
        key: value
        if isinstance(value, dict)
        else {"string" if isinstance(value, str) else "int": value}
        for key, value in attributes.items()
    }
    return {
        "name": name,
        "attributes": typed,
        "capacity": {k: {"value": v} for k, v in capacity.items()},
    }


def t4(number: int = 0, memory: str = "15Gi") -> Object:
    return device(
        f"gpu-{number}",
        {"memory": memory},
        type="gpu",
        uuid=f"GPU-{number:08x}",
        productName="Tesla T4",
        brand="Nvidia",
        architecture="Turing",
        cudaComputeCapability={"version": "7.5.0"},
        driverVersion={"version": "570.86.15"},
    )


def inferentia(instance_type: str, number: int = 0) -> Object:
    return device(
        f"neuron-device-{number}",
        deviceId=number,
        instanceType=instance_type,
        resourceType="neuron_device",
    )


def resource_slice(node: str, driver: str, devices: Sequence[Object], **pool: int) -> Object:
    spec = {
        "driver": driver,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1, **pool},
        "devices": list(devices),
    }
    return _object("ResourceSlice", f"{node}-{driver}-{pool.get('generation', 1)}", spec)


def device_class(driver: str, name: str = "", *selectors: str, **spec: Any) -> Object:
    expressions = _cel([f"device.driver == '{driver}'", *selectors])
    return _object("DeviceClass", name or driver, {"selectors": expressions, **spec})


def wanted(class_name: str = NVIDIA, *selectors: str, **fields: Any) -> Object:
    """A request's `exactly`, or with a `name`, one of its `firstAvailable`."""
    return {"deviceClassName": class_name, "selectors": _cel(selectors), **fields}


def claim_template(
    name: str, *requests: Object | list[Object], constraints: Sequence[Object] = ()
) -> Object:
    """A request that is a list has alternatives. They are named r0, r1 and so on."""
    named = [
        {"name": f"r{n}", "firstAvailable" if isinstance(each, list) else "exactly": each}
        for n, each in enumerate(requests)
    ]
    spec = {"devices": {"requests": named, "constraints": list(constraints)}}
    return _object("ResourceClaimTemplate", name, {"spec": spec})


def claim(name: str, *requests: Object | list[Object]) -> Object:
    return _object("ResourceClaim", name, claim_template(name, *requests)["spec"]["spec"])


def claiming(template: str) -> dict[str, Any]:
    """The fields of a pod's spec."""
    return {"resourceClaims": [{"name": "device", "resourceClaimTemplateName": template}]}


def _cel(expressions: Sequence[str]) -> list[Object]:
    return [{"cel": {"expression": each}} for each in expressions]


def _object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": _API, "kind": kind, "metadata": {"name": name}, "spec": spec}
