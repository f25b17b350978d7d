"""Names the cause of an error reply.

The first table that knows the reply decides: an exact code; else the status, which wording may
narrow. Where the status says little, a code in the body stands in for it.
"""

import re
from typing import TypeVar

from turnlog.core.models.errors import wording
from turnlog.core.models.errors.reply import Reply
from turnlog.events.base import Cause

# Codes that mean one thing, whatever the status. The numbers are Zhipu's.
_EXACT_CODES: dict[Cause, str] = {
    "overflow": """contextlengthexceeded exceedcontextsizeerror modelmaxprompttokensexceeded
        contextwindowexceeded contextwindowexceedederror contextexceeded prompttoolong
        modelcontextwindowexceeded stringabovemaxlength requesttoolarge tokenslimitreached 1261""",
    "rate_limit": "1302 1303 1304 1308 1310",
    "overloaded": "overloadederror engineoverloadederror serverisoverloaded serveroverloaded 1305",
    "auth": "invalidapikey apikeyinvalid expiredtokenexception unrecognizedclientexception",
    "billing": """billingerror billinghardlimitreached billingnotactive budgetexceeded arrearage
        insufficientbalance insufficientuserquota exceededcurrentquotaerror accountoverdueerror
        setlimitexceeded insufficientbalanceerror creditbalanceexhausted 1113 1309""",
    "model_not_found": """modelnotfound modeldecommissioned deploymentnotfound modelnotsupported
        unknownmodel invalidmodel modelnotavailable modelnotopen invalidendpointormodel 1211""",
    "bad_transcript": "invalidrequestmessageorder invalidencryptedcontent",
    "image_rejected": """invalidimage invalidimageformat invalidimageurl imageparseerror
        visionattachmentnotaccessible""",
    "bad_request": "toolusefailed jsonvalidatefailed",  # the model's output, not the history
    "content_filter": """contentfilter contentpolicyviolation responsibleaipolicyviolation
        datainspectionfailed sensitivecontentdetected inputtextsensitivecontentdetected
        outputtextsensitivecontentdetected inputimagesensitivecontentdetected promptblocked
        sensitivewordsdetected contentpolicyviolationerror moderationblocked 1301""",
}

# Codes that stand for a status, where a stream gives none or a gateway a wrong one.
_STATUS_CODES = {
    400: "invalidrequesterror invalidargument badrequest badrequesterror validationexception",
    401: "authenticationerror unauthenticated unauthorized",
    402: "insufficientquota paymentrequired",
    403: "permissionerror permissiondenied accessdeniedexception",
    404: "notfounderror notfound resourcenotfoundexception",
    429: """ratelimiterror ratelimitexceeded ratelimited resourceexhausted throttlingexception
        toomanyrequests""",
    500: """apierror servererror internal internalerror internalservererror unavailable
        serviceunavailable internalserverexception serviceunavailableexception""",
    504: "timeouterror timeout deadlineexceeded modeltimeoutexception",
}

_VAGUE_STATUSES = (None, 500, 502)  # gateways answer so to whatever the provider refused

_Key = TypeVar("_Key")
_Rules = tuple[tuple[Cause, tuple[str, ...]], ...]

_REFUSED: _Rules = (
    ("bad_request", wording.TOOL_DEFINITION),
    ("billing", wording.BILLING),
    ("rate_limit", wording.RATE_LIMIT),
    ("content_filter", wording.CONTENT_FILTER),
    ("bad_request", wording.OUTPUT_LIMIT),
    ("overflow", wording.OVERFLOW),
    ("image_rejected", (*wording.IMAGE, *wording.DOCUMENT)),
    ("bad_transcript", wording.BAD_TRANSCRIPT),
    ("thinking_unsupported", wording.THINKING),
    ("auth", wording.AUTH),
    ("model_not_found", wording.MODEL_NOT_FOUND),
    ("overloaded", wording.OVERLOADED),
)
_SUBJECTS: _Rules = (
    ("overflow", wording.ABOUT_LENGTH),
    ("image_rejected", wording.ABOUT_IMAGES),
    ("bad_transcript", wording.ABOUT_HISTORY),
    ("thinking_unsupported", wording.ABOUT_THINKING),
    ("billing", wording.ABOUT_MONEY),
    ("auth", wording.ABOUT_KEYS),
    ("rate_limit", wording.QUOTA),
    ("content_filter", wording.ABOUT_SAFETY),
    ("timeout", wording.TIMED_OUT),
    ("overloaded", wording.ABOUT_FAULTS),
)
_FAULTED: _Rules = (*_REFUSED, ("timeout", wording.TIMEOUT), ("bad_request", wording.BAD_REQUEST))
_DENIED: _Rules = (
    ("billing", wording.BILLING),
    ("content_filter", wording.CONTENT_FILTER),
    ("rate_limit", wording.RATE_LIMIT),
    ("billing", (*wording.QUOTA, *wording.ABOUT_MONEY)),
    ("overflow", wording.WINDOW),
)
_THROTTLED: _Rules = (
    ("overloaded", wording.OVERLOADED),
    ("rate_limit", wording.RATE_LIMIT),
    ("billing", wording.BILLING),
    ("overflow", wording.WINDOW),
)
_UNLABELLED: _Rules = (
    *_FAULTED,
    ("rate_limit", wording.QUOTA),
    ("network", wording.NETWORK),
    ("stream_cut", wording.STREAM_CUT),
    ("overloaded", wording.SERVER_FAULT),
)

# What a status means, and the wordings that may overrule it, in order.
_STATUSES: dict[int | None, tuple[Cause, _Rules]] = {
    None: ("unknown", _UNLABELLED),
    400: ("bad_request", (*_REFUSED, *_SUBJECTS)),  # and any 4xx not listed
    401: ("auth", (("billing", wording.BILLING),)),
    402: ("billing", ()),
    403: ("auth", _DENIED),
    404: ("model_not_found", (("image_rejected", wording.NO_VISION),)),
    407: ("auth", ()),
    408: ("timeout", ()),
    410: ("model_not_found", ()),
    413: ("overflow", (("rate_limit", wording.RATE_LIMIT), ("image_rejected", wording.IMAGE))),
    429: ("rate_limit", _THROTTLED),
    451: ("content_filter", ()),
    498: ("overloaded", ()),
    499: ("timeout", ()),
    500: ("overloaded", _FAULTED),  # and any 5xx not listed
    504: ("timeout", ()),
    522: ("timeout", ()),
    524: ("timeout", ()),
    529: ("overloaded", ()),
}


def demand_of(reply: Reply) -> str:
    """What a refusal says that requests to this model need, if it says so."""
    if reply.status in (401, 402, 403, 429):
        return ""
    return next((name for name, said in wording.DEMANDS.items() if reply.says(*said)), "")


def cause_of(reply: Reply) -> Cause:
    if exact := _look_up(_EXACT_CODES, reply.codes):
        return exact
    if "resourceexhausted" in reply.codes and reply.says("check your plan and billing"):
        return "rate_limit"  # Google words its rate limits as OpenAI words an empty account
    status = reply.status
    if status in _VAGUE_STATUSES:
        status = _status_in(reply.codes) or status
    if status is not None and status not in _STATUSES:
        status = 400 if status < 500 else 500
    usual, rules = _STATUSES[status]
    if usual == "bad_request" and re.match("reasoning|thinking", reply.fields.get("param", "")):
        usual = "thinking_unsupported"
    return next((cause for cause, patterns in rules if reply.says(*patterns)), usual)


def _status_in(codes: tuple[str, ...]) -> int | None:
    numbers = (int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code))
    return next(numbers, None) or _look_up(_STATUS_CODES, codes)


def _look_up(table: dict[_Key, str], codes: tuple[str, ...]) -> _Key | None:
    keys = {code: key for key, listed in table.items() for code in listed.split()}
    return next((keys[code] for code in codes if code in keys), None)
