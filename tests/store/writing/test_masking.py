import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnlog.store.redact.text import Secret, across

TEXT = st.text('ab1*"\\/\n u[]é😀', max_size=12)
SECRETS = TEXT.filter(str.strip)
VALUES = st.recursive(
    TEXT | st.integers(0, 200) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300)
@given(SECRETS, TEXT, TEXT, st.lists(st.booleans(), max_size=3))
def test_no_depth_of_json_hides_a_secret(secret, before, after, layers):
    text = before + secret + after
    for ascii_only in layers:
        text = json.dumps(text, ensure_ascii=ascii_only)
    masked = Secret(secret).text(text)
    assert masked != text and len(masked) == len(text)
    assert secret not in masked


@settings(max_examples=300)
@given(SECRETS, VALUES, st.booleans())
def test_arguments_stay_an_object_of_the_same_size(secret, value, ascii_only):
    text = json.dumps({"a": value, "b": secret}, ensure_ascii=ascii_only)
    masked = Secret(secret).arguments(text)
    assert isinstance(json.loads(masked), dict) and len(masked) == len(text)
    assert secret not in masked and json.loads(masked).get("b") != secret


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("4921", '{"pin": 4921, "n": 5}', '{"pin": "**", "n": 5}'),
        ("2019", '{"a": "it\\u2019s 2019"}', '{"a": "it******s ****"}'),
        ("a/b", '{"a": "a\\/b \\u0061/\\u0062"}', '{"a": "**** *************"}'),
        ("hunter2", '{"a": "hunter2', '{"a": "*******'),
        ("l1\nl2", '{"a": "l1\\r\\nl2"}', '{"a": "********"}'),
        ("caf\xe9", '{"a": "cafe\u0301"}', '{"a": "*****"}'),
        ("it's", "it\\'s", "*****"),
    ],
)
def test_spellings(secret, text, masked):
    assert Secret(secret).arguments(text) == masked


def test_only_the_pieces_that_held_it_change():
    pieces = {4: "my ", 5: "pin hu", 7: "nt", 8: "er2!", 9: " Bye"}
    assert across(pieces, Secret("hunter2").text) == {5: "pin **", 7: "**", 8: "***!"}
