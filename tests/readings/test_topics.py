from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from stream.readings.topics import TopicPattern, decode_level, disjoint_filters, encode_level

TOPICS = ["/".join(levels) for depth in range(1, 5) for levels in product(["a", "b", "$s"], repeat=depth)]
filters = st.builds(
    lambda levels, tail: "/".join(levels + tail) or "#",
    st.lists(st.sampled_from(["a", "b", "$s", "+"]), max_size=3),
    st.sampled_from([[], ["#"]]),
)


@given(filters)
def test_matching_agrees_with_paho(written):
    pattern = TopicPattern(written)
    assert [pattern.match(topic) is not None for topic in TOPICS] == [topic_matches_sub(written, t) for t in TOPICS]


@settings(max_examples=100)
@given(st.lists(filters, max_size=5))
def test_subscriptions_cover_every_wanted_topic_exactly_once(wanted):
    subscribed = disjoint_filters(wanted)
    for topic in TOPICS:
        deliveries = sum(topic_matches_sub(each, topic) for each in subscribed)
        assert any(topic_matches_sub(each, topic) for each in wanted) <= deliveries <= 1


def test_filters_that_do_not_overlap_stay_as_they_are():
    assert disjoint_filters(["a/+/c", "a/b", "b/#", "$SYS/x"]) == ["$SYS/x", "a/+/c", "a/b", "b/#"]


def test_captures():
    assert TopicPattern("own/{user}/+/{device}/#").match("own/al/x/phone/a/b") == {"user": "al", "device": "phone"}


@given(st.text())
def test_any_name_becomes_one_level_and_comes_back(name):
    assert not set(encode_level(name)) & set("/+#\0\n\x85\ufffe")
    assert decode_level(encode_level(name)) == name


def test_ordinary_names_are_left_alone():
    assert encode_level("Küche 2:a") == "Küche 2:a"
