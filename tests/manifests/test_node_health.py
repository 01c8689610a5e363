import pytest

from stepwell.manifests.nodes import read_node


def problem(*conditions):
    listed = [
        {"type": kind, "status": status, "lastTransitionTime": f"2026-01-0{day}T00:00:00Z"}
        for kind, status, day in conditions
    ]
    found = read_node({"metadata": {"name": "n"}, "status": {"conditions": listed}}).problem
    return found and found.condition


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("KernelReady", "False", "KernelReady=False"),
        ("KernelReady", "True", None),
        ("KernelReady", "Unknown", None),
        ("KernelDeadlock", "True", "KernelDeadlock=True"),
        ("KernelDeadlock", True, "KernelDeadlock=True"),  # unquoted, in YAML
        ("KernelDeadlock", "False", None),
        ("MemoryPressure", "True", None),
    ],
)
def test_each_agents_condition_is_read_its_own_way_round(kind, status, expected):
    assert problem((kind, status, 1)) == expected


def test_the_oldest_problem_counts():
    found = problem(("StorageReady", "False", 3), ("ReadonlyFilesystem", "True", 2))
    assert found == "ReadonlyFilesystem=True"
