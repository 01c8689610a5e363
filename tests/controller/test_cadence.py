import math

import pytest

from stepwell.controller.batcher import Batcher
from stepwell.controller.cadence import (
    AFTER_A_FAILURE,
    BEFORE_CONSOLIDATION,
    DURING_A_BURST,
    PUT_OFF_AT_MOST,
    REST_FROM_CONSOLIDATION,
    Cadence,
)
from stepwell.controller.context import Pace
from stepwell.core.model.plan import Launch, Plan
from stepwell_providers.values import Order
from tests.core.scene import START, pods

PACE = Pace()
LATER = START + 100


@pytest.fixture
def batcher():
    batcher = Batcher()
    batcher.gather((), START)
    return batcher


@pytest.fixture
def cadence(batcher):
    """Idle, after its first pass."""
    cadence = Cadence(PACE, batcher)
    assert run(cadence, START)
    return cadence


def run(cadence, now, *, spent=0, rest=0, carried_out=True, **plan):
    """Returns whether the pass reviewed."""
    assert now >= cadence.next_pass()
    consolidates = cadence.begin(now)
    cadence.passed(Plan(**plan), math.inf, rest)
    if consolidates:
        cadence.consolidated(Plan(**plan), spent, carried_out=carried_out)
    return consolidates


def change(cadence, now):
    cadence.want_consolidation(now)
    cadence.want_pass()


def test_an_idle_cluster_gets_only_its_routine_review(cadence):
    assert cadence.next_pass() == START + PACE.consolidation_anyway


def test_a_change_gets_a_pass_at_once_and_a_review_a_moment_later(cadence):
    change(cadence, LATER)
    assert not run(cadence, LATER)
    assert cadence.next_pass() == LATER + BEFORE_CONSOLIDATION
    assert run(cadence, LATER + BEFORE_CONSOLIDATION)


def test_endless_changes_do_not_put_the_review_off_for_ever(cadence):
    consolidates = []
    for tenth in range(11):
        change(cadence, LATER + tenth / 10)
        consolidates.append(run(cadence, LATER + tenth / 10))
    assert consolidates == [False] * 10 + [True]


def test_a_change_during_a_pass_gets_another(cadence):
    change(cadence, LATER)
    cadence.begin(LATER)
    cadence.want_pass()
    cadence.passed(Plan(), math.inf, rest=0.3)
    assert cadence.next_pass() == LATER + 0.3


def test_a_pass_that_fails_is_tried_again(cadence):
    cadence.want_pass()
    cadence.begin(LATER)
    assert cadence.next_pass() == LATER + AFTER_A_FAILURE


def test_a_review_that_fails_is_tried_again(cadence):
    change(cadence, LATER - BEFORE_CONSOLIDATION)
    assert cadence.begin(LATER)
    assert run(cadence, LATER + AFTER_A_FAILURE)


def test_a_deadline_cuts_a_rest_short_and_brings_a_review(cadence):
    cadence.want_pass()
    run(cadence, LATER, rest=60, requeue_at=LATER + 15)
    cadence.want_pass()
    assert cadence.next_pass() == LATER + 15
    assert run(cadence, LATER + 15)


def test_a_slow_review_is_followed_by_a_long_rest(cadence):
    change(cadence, LATER - BEFORE_CONSOLIDATION)
    assert run(cadence, LATER, spent=0.5, consolidate_at=LATER + 1)
    assert cadence.next_pass() == LATER + 0.5 * REST_FROM_CONSOLIDATION


def test_a_review_whose_writes_failed_is_repeated(cadence):
    change(cadence, LATER - BEFORE_CONSOLIDATION)
    assert run(cadence, LATER, carried_out=False)
    assert run(cadence, LATER + PACE.consolidation)


def test_a_burst_allows_few_passes_and_no_review(cadence, batcher):
    change(cadence, LATER - BEFORE_CONSOLIDATION)
    batcher.gather(tuple(pods("web")), LATER)
    assert cadence.next_pass() == LATER + DURING_A_BURST
    assert not run(cadence, LATER + DURING_A_BURST)


@pytest.mark.parametrize(("window_left", "reviews"), [(0.4, True), (0.2, False)])
def test_an_overdue_review_runs_in_a_burst_if_it_ends_before_the_batch_does(
    cadence, batcher, window_left, reviews
):
    change(cadence, LATER - BEFORE_CONSOLIDATION)
    assert run(cadence, LATER, spent=0.3)
    batcher.gather(tuple(pods("web")), LATER)
    for now, expected in ((LATER + 10, False), (LATER + 10 + PUT_OFF_AT_MOST, reviews)):
        change(cadence, now)
        batcher.closes_at = now + window_left
        assert run(cadence, now) is expected


def test_a_purchase_keeps_a_review_waiting_while_its_calls_go_out(cadence):
    cadence.want_pass()
    run(cadence, LATER, consolidate_at=LATER, cloud={"spot": Launch(Order("token", 0, {"": 1}))})
    assert cadence.next_pass() == LATER + BEFORE_CONSOLIDATION


def test_a_purchase_that_is_in_every_plan_does_not_put_the_review_off_for_ever(cadence):
    cloud, consolidates = {"spot": Launch(Order("token", 0, {"": 1}))}, []
    for half in range(3):
        change(cadence, LATER + half / 2)
        consolidates.append(run(cadence, LATER + half / 2, cloud=cloud))
    assert consolidates == [False, False, True]


def test_the_end_of_a_burst_cuts_a_rest_short(cadence):
    cadence.want_pass()
    run(cadence, LATER, rest=60)
    cadence.want_pass_at_once()
    assert cadence.next_pass() <= LATER
