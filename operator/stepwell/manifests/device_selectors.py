"""Evaluates the CEL expressions that select devices. The library is loaded on first use.

Kubernetes' quantities and versions are given to it as maps of one entry, whose key is the type.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace

from stepwell.core.model.devices import Device
from stepwell.manifests.quantity import parse_millis

LONGEST = 10 * 1024  # as in the API
# The library cannot stop an evaluation, so an expression that could take more steps is refused.
_MOST_STEPS = 200_000
_MOST_ATTRIBUTES = 32  # of a device, as in the API
_LOOP = re.compile(r"\.\s*(all|exists|exists_one|map|filter)\s*\(")
_REUSE = re.compile(r"\.\s*(bind|optMap|optFlatMap|map)\s*\(")
_GROWTH = re.compile(r"\.\s*(replace|join|split|format)\s*\(")
_SEES_EVERY_NAME = re.compile(rf"{_LOOP.pattern}|\bsize\b|[+\\]|\[\s*[^'\"\s]")
_DOMAIN = re.compile(r"\[\s*['\"]([a-z0-9.-]+)['\"]\s*\]")
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_VALUES: dict[str, Callable[[str], Any]] = {"string": str, "int": int, "bool": "true".__eq__}


def flaw_in(expression: str) -> str:
    """Why it cannot be evaluated on any device."""
    compiled = _compiled(expression)
    return compiled if isinstance(compiled, str) else ""


@lru_cache(maxsize=65536)
def evaluate(expression: str, device: Device) -> bool | str:
    """Whether it selects the device, or else the error.

    Devices that differ only in what it does not name, such as their UUIDs, are evaluated once.
    """
    if not _SEES_EVERY_NAME.search(expression):
        named = tuple(
            each
            if each.name.rpartition("/")[2] in expression
            else each._replace(type="string", value="")
            for each in device.attributes
        )
        device = replace(device, attributes=named)
    return _evaluate(expression, device)


@lru_cache(maxsize=4096)
def _evaluate(expression: str, device: Device) -> bool | str:
    compiled = _compiled(expression)
    if isinstance(compiled, str):
        return compiled
    from cel_expr_python import cel

    try:
        result = compiled.eval(data={"device": _as_data(device, _DOMAIN.findall(expression))})
    except (RuntimeError, ValueError, TypeError, OverflowError) as error:
        return _first_line(error)
    if result.type() == cel.Type.BOOL:
        return bool(result.value())
    return _first_line(result.value()) if result.type() == cel.Type.ERROR else "it gives no boolean"


def _as_data(device: Device, domains: list[str]) -> dict[str, Any]:
    """To Kubernetes, a domain that the device lacks is an empty map."""
    attributes: dict[str, dict[str, Any]] = defaultdict(dict, {each: {} for each in domains})
    capacity: dict[str, dict[str, Any]] = defaultdict(dict, {each: {} for each in domains})
    for full_name, kind, value in device.attributes:
        domain, _, name = full_name.rpartition("/")
        where = capacity if kind == "quantity" else attributes
        where[domain][name] = _VALUES[kind](value) if kind in _VALUES else {kind: value}
    return {
        "driver": device.driver,
        "attributes": dict(attributes),
        "capacity": dict(capacity),
        "allowMultipleAllocations": False,
    }


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    """The program, or else the text of the error."""
    if len(expression) > LONGEST:
        return f"it is over {LONGEST} characters long"
    if _most_steps(expression) > _MOST_STEPS:
        return "it could take too long to evaluate"
    try:
        return _environment().compile(expression)
    except (RuntimeError, ValueError) as error:
        return f"it does not compile: {_first_line(error)}"


def _most_steps(expression: str) -> int:
    """As if every loop were inside the last, and every value that is reused grew the next."""
    loops, reuses, growths = (len(each.findall(expression)) for each in (_LOOP, _REUSE, _GROWTH))
    size = (expression.count("+") + 1) ** min(reuses, 20) * max(64, len(expression)) ** min(
        growths, 20
    )
    longest = max(_MOST_ATTRIBUTES, expression.count(",") + 1) * size
    return int(size * longest ** min(loops, 20))


def _first_line(error: object) -> str:
    return re.sub(r"^([A-Z_]+: )+(<input>:)?", "", str(error).partition("\n")[0])[:200]


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kinds = cel.Type
    tagged = kinds.Map(kinds.STRING, kinds.DYN)

    def declare(name: str, result: Any, parameters: list[Any], does: Callable[..., Any]) -> Any:
        is_member = parameters[0] is tagged
        overload = cel.Overload(f"stepwell_{name}", result, parameters, is_member, does)
        return cel.FunctionDecl(name, [overload])

    functions = [
        declare(
            "quantity", tagged, [kinds.STRING], lambda text: {"quantity": str(parse_millis(text))}
        ),
        declare("semver", tagged, [kinds.STRING], _semver),
        declare("compareTo", kinds.INT, [tagged, tagged], _compare),
        declare("isGreaterThan", kinds.BOOL, [tagged, tagged], lambda a, b: _compare(a, b) > 0),
        declare("isLessThan", kinds.BOOL, [tagged, tagged], lambda a, b: _compare(a, b) < 0),
        declare("asInteger", kinds.INT, [tagged], lambda each: int(each["quantity"]) // 1000),
        declare("major", kinds.INT, [tagged], lambda each: _precedence(each["version"])[0]),
        declare("minor", kinds.INT, [tagged], lambda each: _precedence(each["version"])[1]),
        declare("patch", kinds.INT, [tagged], lambda each: _precedence(each["version"])[2]),
    ]
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    extensions.append(cel.CelExtension("kubernetes", functions))
    return cel.NewEnv(variables={"device": kinds.DYN}, extensions=extensions)


def _semver(text: str) -> dict[str, str]:
    _precedence(text)
    return {"version": text}


def _compare(one: dict[str, str], other: dict[str, str]) -> int:
    if one.keys() == other.keys() == {"quantity"}:
        return _sign(int(one["quantity"]), int(other["quantity"]))
    if one.keys() == other.keys() == {"version"}:
        return _sign(_precedence(one["version"]), _precedence(other["version"]))
    raise ValueError("only two quantities or two versions can be compared")


def _sign(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)


def _precedence(version: str) -> tuple[Any, ...]:
    """By semver.org: a pre-release comes first, and in it numbers come before words."""
    if not (parts := _VERSION.fullmatch(version)):
        raise ValueError(f"{version!r} is not a semantic version")
    words = parts[4].split(".") if parts[4] else []
    release = [(0, int(word), "") if word.isdecimal() else (1, 0, word) for word in words]
    return int(parts[1]), int(parts[2]), int(parts[3]), not words, release
