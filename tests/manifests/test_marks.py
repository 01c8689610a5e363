import pytest
from msgspec.structs import replace

from stepwell.core.model.disruption import DisruptionReason, Drain, Phase
from stepwell.core.model.nodes import Hold, Marks, Overrides
from stepwell.manifests.errors import BadObject
from stepwell.manifests.marks import STATE, parse_setting, read_marks, read_overrides, write_marks
from tests.manifests.objects import inventory_of, node

MARKS = Marks(
    1.5, Drain(DisruptionReason.EMPTY, Phase.QUIET, 2), hold=Hold(3, {"ab": 2}), labels=("team",)
)


def test_marks_survive_their_annotation():
    assert read_marks(write_marks(MARKS)) == MARKS
    assert write_marks(Marks()) == {STATE: None}


@pytest.mark.parametrize("text", ["", "{", "[]", '{"drain": 1}'])
def test_unreadable_marks_are_empty(text):
    assert read_marks({STATE: text}) == Marks()


def test_a_later_releases_drain_reason_costs_only_the_drain():
    stored = write_marks(replace(MARKS, cordoned=True))[STATE].replace("Empty", "Haunted")
    assert read_marks({STATE: stored}) == replace(MARKS, cordoned=True, drain=None)


def test_settings_become_overrides():
    settings = "cpu-rate=4 memory-rate=1.5 slots=8 encoder-slots=0 gpus.1.slots=3"
    settings += " gpus.0.encoder-slots=2 tags=a,b unschedulable=true"
    annotations = dict(map(parse_setting, settings.split()))
    assert annotations["override.stepwell.dev/gpus.1.slots"] == "3"
    assert read_overrides(annotations) == Overrides(4, 1.5, 8, 0, {1: 3}, {0: 2}, ("a", "b"), True)


def test_no_tags_differs_from_no_setting():
    assert read_overrides(dict([parse_setting("tags=")])).tags == ()
    assert parse_setting("tags-") == ("override.stepwell.dev/tags", None)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("cpu-rate=0.5", "a rate from 1"),
        ("cpu-rate=nan", "a rate from 1"),
        ("slots=-1", "a whole number from 0"),
        ("tags=a b", "not a valid tag"),
        ("unschedulable=maybe", "true or false"),
        ("cpurate=2", "did you mean cpu-rate"),
        ("slots", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_says_what_is_expected(setting, words):
    with pytest.raises(BadObject, match=words):
        parse_setting(setting)


def test_a_bad_override_is_ignored_live_and_refused_offline():
    notes = {"override.stepwell.dev/slots": "many", "override.stepwell.dev/cpu-rate": "2"}
    odd = node(metadata={"annotations": notes})
    assert inventory_of(odd, offline=False).node("n1").overrides == Overrides(cpu_rate=2)
    with pytest.raises(BadObject, match=r"override\.stepwell\.dev/slots"):
        inventory_of(odd)
