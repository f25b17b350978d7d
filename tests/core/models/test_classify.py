import json
import math
import random

import pytest

from support.needs import shared_file
from turnlog.core.models.errors.classify import classify


def error(message, **fields):
    return json.dumps({"error": {"message": message, **fields}})


def google_quota(name):
    details = [{"quotaId": name}, {"retryDelay": "9s"}]
    return error("Check your plan and billing", status="RESOURCE_EXHAUSTED", details=details)


@pytest.fixture(scope="module")
def sample():
    replies = json.loads(shared_file("data/provider-errors.json").read_text(encoding="utf-8"))
    for reply in replies:
        body = reply["body"] if isinstance(reply["body"], str) else json.dumps(reply["body"])
        reply["failure"] = classify(reply["status"], body)
    return {reply["id"]: reply for reply in replies}


def test_every_reply_of_the_sample_gets_its_cause(sample):
    causes = {name: reply["failure"].cause for name, reply in sample.items()}
    assert causes == {name: reply["class"] for name, reply in sample.items()}


def test_the_sample_gives_these_sizes_and_no_others(sample):
    sizes = {name: (r["failure"].window, r["failure"].prompt_tokens) for name, r in sample.items()}
    assert {name: pair for name, pair in sizes.items() if pair != (None, None)} == {
        "openai-configured-limit": (272000, 287850),
        "azure-max-context": (128000, 131204),
        "anthropic-prompt-too-long": (200000, 213462),
        "anthropic-input-plus-max-tokens": (200000, 188240),
        "gemini-input-count": (1048575, 1196265),
        "openrouter-endpoint-context": (204800, 287711 + 1827),
        "mistral-prompt-too-large": (131072, 140233),
        "deepseek-max-context": (1048576, 1051539),
        "vllm-input-tokens": (262144, 262145),
        "vllm-max-tokens-no-room": (200000, 192137),
        "llamacpp-exceed-context": (131072, 144055),
        "cerebras-current-length": (65536, 70112),
        "copilot-prompt-count": (128000, 131835),
    }


def test_only_requests_above_the_whole_limit_are_permanent_in_the_sample(sample):
    permanent = {name for name, reply in sample.items() if reply["failure"].permanent}
    assert permanent == {"openai-tpm-too-large", "groq-413-tpm"}


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        *[(400, "bad_request"), (401, "auth"), (402, "billing"), (403, "auth")],
        *[(404, "model_not_found"), (408, "timeout"), (413, "overflow"), (422, "bad_request")],
        *[(429, "rate_limit"), (500, "overloaded"), (503, "overloaded"), (504, "timeout")],
        *[(None, "unknown"), (200, "unknown"), (302, "unknown")],
    ],
)
def test_a_status_alone(status, cause):
    failure = classify(status, "")
    assert (failure.cause, failure.status) == (cause, status)


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (500, "The prompt is longer than the context of this slot", "overflow"),
        (429, "Your text is past the maximum context length", "overflow"),
        (400, "max_tokens=9000 cannot be greater than max_model_len=4096", "bad_request"),
        (400, "Too many tokens: max tokens must be less than or equal to 4096", "bad_request"),
        (403, "Slow down: 20 requests per minute", "rate_limit"),
        (429, "Rate limit hit. Add credits to raise it", "rate_limit"),
        (429, "All replicas are at capacity", "overloaded"),
        (400, "The balance on this account is too low", "billing"),
        (403, "This key has used its quota", "billing"),
        (400, "That API key was revoked", "auth"),
        (500, "The call upstream timed out", "timeout"),
        (400, "Unknown field reasoning_effort", "thinking_unsupported"),
        (400, "Model owl-thinking is not available", "model_not_found"),
        (404, "owl-image is not supported here", "model_not_found"),
        (404, "No routes support image input", "image_rejected"),
        (413, "The image exceeds 5 MB", "image_rejected"),
        (400, "Each tool_call_id needs an answer", "bad_transcript"),
        (400, "messages.2.reasoning_content is unsupported", "bad_transcript"),
        (400, "Unsupported value for temperature", "bad_request"),
        (400, "temperature is deprecated for this model", "bad_request"),
        (403, "The input was flagged", "content_filter"),
        (400, "This one is text-only", "image_rejected"),
        (400, "A stray tool message", "bad_transcript"),
        (400, "Leave thinking off", "thinking_unsupported"),
        (400, "Only for paid plans", "billing"),
        (503, "The billing service is down", "overloaded"),
        (400, "Invalid schema for the tool resize_image", "bad_request"),
        (400, "Wrong type. See https://example.com/multimodal/billing", "bad_request"),
        (403, "Not part of your plan", "billing"),
        (None, "Connection reset upstream", "network"),
        (None, "The stream ended early", "stream_cut"),
        (None, "Something odd", "unknown"),
    ],
)
def test_wording_narrows_a_status(status, message, cause):
    assert classify(status, error(message)).cause == cause


@pytest.mark.parametrize(
    ("status", "fields", "cause"),
    [
        (None, {"code": 429}, "rate_limit"),
        (200, {"code": "402"}, "billing"),
        (None, {"type": "overloaded_error"}, "overloaded"),
        (None, {"type": "invalid_request_error"}, "bad_request"),
        (None, {"code": "insufficient_quota"}, "billing"),
        (502, {"type": "authentication_error"}, "auth"),
        (503, {"code": "model_not_found"}, "model_not_found"),
        (400, {"code": "SensitiveContentDetected.Violence"}, "content_filter"),
        (400, {"param": "reasoning.effort"}, "thinking_unsupported"),
    ],
)
def test_a_code_needs_no_wording(status, fields, cause):
    assert classify(status, error("No.", **fields)).cause == cause


def test_the_callers_own_text_echoed_back_is_not_evidence():
    detail = {"loc": ["body", "n"], "msg": "Not a number", "input": {"code": "content_filter"}}
    failure = classify(422, json.dumps({"detail": [detail]}))
    assert (failure.cause, failure.message) == ("bad_request", "body.n: Not a number")


def test_a_proxys_name_for_the_error_does_not_hide_the_providers():
    body = error("litellm.RateLimitError: RateLimitError: OpenAIException - Out of credit")
    assert classify(429, body).cause == "billing"


INNER = error("It's wrong")


@pytest.mark.parametrize(
    "body",
    [
        INNER,
        "\ufeff" + INNER + "\r\n",
        f"[{INNER}]",
        f"data: {INNER}\n\n",
        '{"error": "It\'s wrong"}',
        '{"Message": "It\'s\\r\\n\\twrong\\u0000"}',
        error("Provider returned error", metadata={"raw": INNER}),
        error("Provider returned error", metadata={"raw": "It's wrong"}),
        error(f"litellm.BadRequestError: XException - {INNER}. Received Model Group=a"),
        error("litellm.BadRequestError: XException - It's wrong. Received Model Group=a\nMore"),
        error("Error code: 400 - " + repr({"error": {"message": "It's wrong", "code": None}})),
        error(f"XException - {json.dumps(json.loads(INNER), indent=1).encode()}"),
        "<html><title>It&#39;s wrong</title><style>p {}</style><h1>It&#39;s wrong</h1></html>",
        "It's wrong\n",
    ],
)
def test_the_message_is_the_providers_own_words(body):
    assert classify(400, body).message == "It's wrong"


def test_a_message_that_mentions_json_is_kept_whole():
    message = 'Bad schema {"title": "Order", "description": "One order"} in tool 2'
    assert classify(400, error(message)).message == message


def test_an_empty_body_is_described():
    assert classify(429, " ").message == "HTTP 429 Too Many Requests with no message"


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "7"}, error("Try again in 2s"), 7),
        ({"retry-after": "0"}, "", 0),
        ({"retry-after": "2", "Retry-After-Ms": "1500"}, "", 1.5),
        (
            {"Retry-After": "Mon, 01 Jan 2024 00:01:00 GMT", "Date": "1 Jan 2024 00:00:15 GMT"},
            "",
            45,
        ),
        ({"Retry-After": "Mon, 01 Jan 2024 00:01:00 GMT"}, "", 0),
        *[({"Retry-After": bad}, "", None) for bad in ("-1", "nan", "inf", "1e999", "9" * 400)],
        ({}, error("No.", details=[{"retryDelay": "34s"}]), 34),
        ({}, error("Try again in 1m23.45s."), 83.45),
        ({}, error("Try again in 250ms."), 0.25),
        ({}, error("Retry after 22 seconds"), 22),
        ({}, error("It resets in 2 hours, 5 minutes"), 7500),
        ({}, error("Try again in 2 more tries"), None),
    ],
)
def test_how_long_to_wait(headers, body, seconds):
    assert classify(429, body, headers).retry_after == seconds


@pytest.mark.parametrize(
    ("body", "permanent"),
    [
        (error("TPM: Limit 1,000, Requested 1,001"), True),
        (error("TPM: Limit 1000, Used 900, Requested 1000"), False),
        (error("Over quota, limit: 0. Retry in 5s"), True),
        (error("50 requests per day are used"), True),
        (error("Tokens per day are used. Try again in 3h"), True),
        (error("Tokens per day are used. Try again in 4s"), False),
        (google_quota("RequestsPerDay"), True),
        (google_quota("RequestsPerMinute"), False),
    ],
)
def test_whether_waiting_can_help(body, permanent):
    failure = classify(429, body)
    assert (failure.cause, failure.permanent) == ("rate_limit", permanent)


@pytest.mark.parametrize(
    ("message", "window", "prompt_tokens"),
    [
        ("Maximum context length is 8,192 tokens; the request contains 9,001 tokens", 8192, 9001),
        ("Input tokens (5000) exceeded max_prompt_tokens (4096)", 4096, 5000),
        ("The input (5000 tokens) is longer than the context length (4096 tokens)", 4096, 5000),
        ("Input length 5000 exceeds the maximum allowed token size 4096", 4096, 5000),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 4000 `inputs`", 4096, 4000),
        ("Range of input length should be [1, 4096]", 4096, None),
        ("The prompt exceeded the context length by 300 tokens", None, None),
        ("The context window exceeds limit (2013)", None, None),
        ("Request too large, limit: 2000000 bytes", None, None),
        ("Over the maximum context length of 128k", None, None),
    ],
)
def test_the_sizes_that_an_overflow_names(message, window, prompt_tokens):
    failure = classify(400, error(message))
    assert failure.cause == "overflow"
    assert (failure.window, failure.prompt_tokens) == (window, prompt_tokens)


@pytest.mark.parametrize(
    ("message", "levels"),
    [
        ("Unsupported effort 'max'. Supported values are: 'low' and 'high'.", ("low", "high")),
        ("reasoning_effort must be one of low, medium, got xhigh", ("low", "medium")),
        ("Expected reasoning_effort to be one of 'high'; found 'none'", ("high",)),
        ("Thinking level high is not supported", ()),
    ],
)
def test_the_levels_that_a_refusal_offers(message, levels):
    failure = classify(400, error(message))
    assert (failure.cause, failure.thinking_levels) == ("thinking_unsupported", levels)


def assert_fit_for_the_log(failure):
    assert 0 < len(failure.message) <= 1000
    assert failure.message.isprintable()
    assert failure.retry_after is None or 0 <= failure.retry_after < math.inf


@pytest.mark.parametrize(
    "piece", ["[", '{"error":', "{'a", "<", "<script>", "9", "\\", "\ud800", "\x1b[0m", "wait 1s"]
)
def test_a_huge_or_deep_body_gives_a_short_line(piece):
    assert_fit_for_the_log(classify(500, piece * 300_000))


def test_any_shape_of_json_gives_a_failure():
    chance = random.Random(1)
    keys = ["error", "message", "code", "metadata", "raw", "loc", "msg", "n_ctx", "retry_after"]
    leaves = [None, True, -1, 1e308, math.nan, 10**50, "", "\udc81", "prompt too long", "{", "<a>"]

    def value(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(leaves)
        inner = {key: value(depth - 1) for key in chance.sample(keys, 3)}
        return chance.choice([inner, inner, list(inner.values()), json.dumps(inner)])

    for _ in range(300):
        status = chance.choice([None, 400, 429, 500, 999])
        assert_fit_for_the_log(classify(status, json.dumps(value(4))))
