import pytest

from stream.learning.editing import as_written, rewritten

LEARNED = {"gaussian": {"off": {"mean": 1, "sd": 2e-7}, "true": {"mean": -3.5, "sd": 4}}}


def edited(text, **changes):
    wanted = as_written(text)
    wanted["e"] = wanted["e"] | changes
    result = rewritten(text, wanted, {})
    assert as_written(result) == wanted
    return result


def test_comments_layout_and_variables_stay_where_they_were():
    before = """\
# top
broker: "mqtt://me:${SECRET}@host"   # mine
e:
    states: [off, "true"]   # two
    inputs:
        a: {}  # outline
        b:

        # about c
        c:
            gaussian:
                off: {mean: 0, sd: 1}  # standby
                gone: 1
# about f
f: {x: 1}
"""
    learned = """
          gaussian:
            off: {mean: 1, sd: 2.0e-7}
            "true": {mean: -3.5, sd: 4}"""
    after = f"""\
# top
broker: "mqtt://me:${{SECRET}}@host"   # mine
e:
    states: {{off: 0.9, "true": 0.1}}   # two
    inputs:
        a:  # outline{learned}
        b:{learned}

        # about c
        c:
            gaussian:
                off: {{mean: 1, sd: 2.0e-7}}  # standby
                "true": {{mean: -3.5, sd: 4}}
    step: 10s
# about f
f: {{x: 1}}
"""
    assert edited(before, states={"off": 0.9, "true": 0.1}, inputs=dict.fromkeys("abc", LEARNED), step="10s") == after


@pytest.mark.parametrize(
    "text",
    [
        '# kept\n{"e": {"inputs": {"a": {}, "b": {}}}, "p": "${SECRET}"}',
        "e:\n  inputs:\n    a: &same {}  # kept\n    b: *same\nf: *same",
        "base: &base\n  inputs: {a: {}}\ne:\n  <<: *base\n  # kept\n  kind: hmm",
        "e: &first\n  inputs:\n    a: {}\nf:\n  <<: *first  # kept\n",
        "e:\n  inputs: {\n    a: {},  # kept\n    b: {}\n  }\n",
        "---\ne:\n  inputs:\n  - a  # kept\n  - b\n...\n",
    ],
)
def test_other_layouts_keep_their_meaning_and_comments(text):
    assert "# kept" in edited(text, inputs={"a": LEARNED, "b": {"weight": 0}})
