"""Results stay what they were when they were pinned. Whether they are right is for the other tests."""

import pytest
from pins import TOPICS, differences, outcome, recorded
from verosim._models import _families

RECORDS = {topic: recorded(topic) for topic in TOPICS}


@pytest.mark.parametrize("topic", TOPICS)
def test_no_case_is_dropped_or_left_unrecorded(topic):
    assert TOPICS[topic].keys() == RECORDS[topic].keys()


@pytest.mark.parametrize("family", _families.__all__)
def test_every_family_has_its_fit_and_its_draws_pinned(family):
    assert f"{family}, plain" in RECORDS["families"]
    assert any(name.startswith(f"{family}(") for name in RECORDS["draws"])


@pytest.mark.parametrize(("topic", "name"), [(topic, name) for topic in TOPICS for name in TOPICS[topic]])
def test_pin(topic, name):
    changes = differences(outcome(TOPICS[topic][name]), RECORDS[topic][name])
    assert not changes, f"{'; '.join(changes)}. If that is meant, run tests/pinned/pins.py"
