import subprocess
import sys

import pytest

from turnlog.core.models.registry import TRANSPORT_NAMES, transport_name
from turnlog.events.errors import InputError


def test_an_unknown_transport_is_answered_with_the_choices():
    assert TRANSPORT_NAMES == ("auto", "litellm", "direct")
    with pytest.raises(InputError, match="use auto, litellm or direct"):
        transport_name("openai/x", None, "pigeon")


@pytest.mark.parametrize(
    ("model", "api_base", "requested", "name"),
    [
        ("openai/x", "http://h/v1", "auto", "direct"),
        ("openai/x", None, "auto", "litellm"),
        ("openai/x", "http://h/v1", "litellm", "litellm"),
        ("openai/responses/x", "http://h/v1", "auto", "litellm"),
        ("hosted_vllm/x", "http://h/v1", "auto", "litellm"),
        ("hosted_vllm/x", "http://h/v1", "direct", "direct"),
        ("gpt-4o", None, "direct", "direct"),
    ],
)
def test_the_transport_is_chosen(model, api_base, requested, name):
    assert transport_name(model, api_base, requested) == name


@pytest.mark.parametrize(
    "arguments",
    [
        ("anthropic/x", "http://h", "direct"),
        ("hosted_vllm/x", None, "direct"),
        ("openai/x", "localhost:8000", "auto"),
        ("openai/x", "http://h:port", "auto"),
        ("openai/x", None, "pigeon"),
    ],
)
def test_an_impossible_choice_is_bad_input(arguments):
    with pytest.raises(InputError):
        transport_name(*arguments)


def test_choosing_and_pricing_import_nothing_heavy():
    program = (
        "import sys; from turnlog.core.models import catalog, registry;"
        "catalog.describe('gpt-4o'); registry.make_transport('litellm');"
        "assert not {'litellm', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
