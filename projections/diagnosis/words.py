"""What a cause means, what turnlog did about it, and what a user can do, in plain words."""

import re

from turnlog.events import AttemptStarted, Cause

# For each cause: its meaning, and advice.
WORDS: dict[Cause, tuple[str, str]] = {
    "overflow": (
        "the request did not fit the model's window",
        "Set --context-window to the true size, so that compaction starts in time, "
        "or have tools return less.",
    ),
    "rate_limit": (
        "the provider limited the rate of requests",
        "If it is frequent, run fewer at once, or add a --key-env or a --fallback.",
    ),
    "overloaded": (
        "the provider was overloaded or broken",
        "If it is frequent, add a --fallback from another provider or raise --max-retries.",
    ),
    "auth": (
        "the provider refused the key",
        "Check the key's variable, and that the key may use this model.",
    ),
    "billing": (
        "the account is out of credit or quota",
        "Top up the account, or give another key with --key-env.",
    ),
    "timeout": (
        "the model did not answer in time",
        "Raise --idle-timeout if the model needs longer to think, or add a --fallback.",
    ),
    "thinking_unsupported": (
        "the model does not take this thinking level",
        "Give --thinking a level that the model offers, or leave it out.",
    ),
    "model_not_found": (
        "the provider does not know this model",
        "Check the spelling of --model, its provider's prefix and --api-base.",
    ),
    "bad_transcript": (
        "the provider refused the conversation's form",
        "Read the request that it refused, and fork from before the message that it names.",
    ),
    "image_rejected": (
        "the provider refused an image",
        "Send a smaller image or another format, or use a model that sees images.",
    ),
    "content_filter": (
        "the provider's content filter stopped the call",
        "Fork from before the message that set it off, and reword that.",
    ),
    "bad_request": (
        "the provider refused the request",
        "Hold the provider's message against the request's parameters and tools.",
    ),
    "network": (
        "the server could not be reached",
        "Check --api-base, any proxy, and that the server is up.",
    ),
    "stream_cut": (
        "the stream broke off before the reply was complete",
        "If it is frequent, look for a proxy that closes long responses, or add a --fallback.",
    ),
    "aborted": (
        "the user or the calling program aborted the run",
        "Nothing is broken. A new run goes on from here.",
    ),
    "interrupted": (
        "the process ended in mid-run: a crash, a kill or a shutdown",
        "Find out why it ended. A tool whose outcome is unknown may have had its effect.",
    ),
    "limit": (
        "the run reached a limit",
        "Raise --max-tokens if the reply was cut, or loosen the schema if no answer fit it.",
    ),
    "unknown": (
        "the call failed for a reason that turnlog does not know",
        "Read the provider's message.",
    ),
}
RUN_TIMEOUT = "the run passed its time limit", "Raise --timeout. A new run goes on from here."
FORKED = "the fork began in the middle of this call", "Nothing is broken."
STILL_OPEN = "`turnlog resume` finishes the run, and repeats no tool that is unsafe to repeat."

_LIMIT_ADVICE = {
    "max_turns": "Raise --max-turns. A new run goes on from here.",
    "max_cost": "Raise --max-cost. It needs a provider that reports usage, and a priced model.",
    "max_repeats": "The model is in a loop. Have the tool's result say what to do next.",
}
_REMEDIES = {
    "retry": "retried after {delay:.3g} s",
    "rotate_key": "tried the key in {key}",
    "lower_thinking": "tried again with thinking {thinking}",
    "fallback": "fell back to {model}",
    "repair": "took out what was refused and tried again",
    "compact": "summarised the oldest messages to make room",
    "truncate": "cut long tool results and tried again",
    "continue": "went on with a new request",
}


def words(cause: Cause, message: str) -> tuple[str, str]:
    meaning, advice = WORDS[cause]
    if cause == "limit" and (option := re.search(r"\((max_\w+)\)", message)):
        advice = _LIMIT_ADVICE.get(option[1], advice)
    return meaning, advice


def remedy(attempt: AttemptStarted) -> str:
    return _REMEDIES[attempt.action].format(
        delay=attempt.delay,
        key=attempt.key,
        model=attempt.model,
        thinking=attempt.thinking or "off",
    )
