from stepwell.manifests.kinds import Kind
from stepwell.offline.groups import describe_group
from stepwell.simulator.baseline import on_demand_prices, without_spot
from tests.simulator.inputs import group

SPOT = group("spot", "Spot", hourlyPrice=0.03, maxNodes=7)
ON_DEMAND = group("on-demand", "OnDemand", hourlyPrice=0.08)
M5_LARGE = 0.096  # in the catalogue


def baseline(*bodies):
    objects = without_spot([(Kind.NODE_GROUP, body) for body in bodies])
    return {
        each.group.name: (
            each.description.capacity_type.value,
            each.group.max_nodes,
            each.template.price.hourly,
        )
        for each in (describe_group(body) for _, body in objects)
    }


def test_a_spot_group_hands_its_maximum_to_its_twin():
    assert baseline(SPOT, ON_DEMAND) == {"on-demand": ("OnDemand", 17, 0.08)}
    assert ON_DEMAND["spec"]["maxNodes"] == 10


def test_a_spot_group_without_a_twin_is_bought_at_the_list_price():
    larger = group("larger", "OnDemand", "m5.xlarge")
    assert baseline(SPOT, larger)["spot"] == ("OnDemand", 7, M5_LARGE)


def test_a_group_that_turns_the_pods_away_is_no_twin():
    taints = [{"key": "team", "effect": "NoSchedule"}]
    assert "spot" in baseline(SPOT, group("theirs", "OnDemand", node={"taints": taints}))


def test_a_minimum_is_kept_at_the_twins_price():
    kept = group("spot", "Spot", minNodes=2)
    assert baseline(kept, ON_DEMAND)["spot"] == ("OnDemand", 10, 0.08)


def test_reserved_machines_stay_and_are_no_twin():
    reserved = group("reserved", "Reserved", hourlyPrice=0.05)
    assert baseline(SPOT, reserved) == {
        "spot": ("OnDemand", 7, M5_LARGE),
        "reserved": ("Reserved", 10, 0.05),
    }


def test_only_spot_is_repriced_and_as_the_baseline_would_buy_it():
    alone = group("alone", "Spot", "m5.xlarge", hourlyPrice=0.01)
    reserved = group("reserved", "Reserved", hourlyPrice=0.05)
    prices = on_demand_prices([(Kind.NODE_GROUP, g) for g in (SPOT, ON_DEMAND, alone, reserved)])
    assert prices == {"spot": 0.08, "on-demand": 0.08, "alone": 2 * M5_LARGE, "reserved": 0.05}


def test_a_created_group_loses_its_spot_options():
    create = {"launchTemplate": "nodes", "subnets": ["subnet-0a1b2c3d"], "spot": {"maxPrice": 0.05}}
    created = group("spot", "Spot", aws={"region": "us-east-1", "create": create})
    assert baseline(created) == {"spot": ("OnDemand", 10, M5_LARGE)}
