"""How providers word each kind of failure.

Patterns see at most 4,000 characters, in lower case and without quotes. Every gap is bounded, so
matching is linear. They stay strings until a failure needs them, which keeps start-up short.
"""

WINDOW = (
    r"(?:maximum|max|available|models?) (?:context|prompt|input|sequence) (?:length|size|window)",
)
OVERFLOW = (
    *WINDOW,
    r"(?:exceed|longer than|larger than|greater than|beyond|overflow|too (?:long|large) for)"
    r".{0,60}(?:context|max_model_len|max_seq_len|maximum model length|token limit)",
    r"context[ _](?:length|size|window|limit).{0,40}(?:exceed|overflow|full|too (?:small|long))",
    r"\b(?:prompt|input|request|conversation|context|messages?|payload|body|entity)"
    r"(?: length| size)? (?:is |was |are )?too (?:long|large|big)",
    r"\b(?:prompt|input|total|message)s?[ _](?:token|length|size|text).{0,60}"
    r"(?:exceed|too long|longer than|should be \[)",
    r"\b(?:prompt|input|request) (?:\(.{0,30}\) )?exceed.{0,30}(?:length|size|tokens)",
    r"too many (?:total |input |prompt )?(?:tokens|text bytes)",
    r"reduce the (?:length|size) of (?:the|your) (?:messages|prompt|input)",
    r"inputs (?:tokens \+ max_new_tokens must be|must have less than)",
    r"tokens to keep from the initial prompt|max_tokens must be at least 1, got -",
    r"上下文.{0,10}(?:过长|超)|(?:prompt|输入|长度).{0,10}(?:超长|过长|超过|超出)",
    r"tokens\)? (?:is )?too large|token limit exceeded|more than max tokens|combined.{0,30}tokens",
    r"input tokens, limit is|configured context size|string too long|expected maxlength",
    r"tokens.{0,40}exceed.{0,30}(?:max|limit)|(?:prompt|input).{0,30}(?:longer|larger) than",
    r"(?:reduce|shorten|decrease) (?:the |your )?(?:input|prompt|context|conversation)",
    r"exceed.{0,30}bytes.{0,20}request",
)
OUTPUT_LIMIT = (
    r"maximum allowed number of output tokens|supports at most \d+ (?:completion|output) tokens",
    r"maximum tokens you requested exceeds the model limit",
    r"range of max_tokens|max[_ ](?:completion_|output_)?tokens must be less than or equal",
    r"max_(?:completion_)?tokens(?:=\d+| \(?\d+\)?)? "
    r"(?:cannot be greater|exceeds the (?:limit|max))",
    r"max(?:imum)? output tokens.{0,30}exceed",
)
# Tools have any name and description, so a complaint about one can hold any word.
TOOL_DEFINITION = (
    r"invalid (?:json )?schema|input_schema|function_?declarations|toolspec|\btools[.\[]\d",
)
RATE_LIMIT = (
    r"rate[ _-]?limit|too many (?:concurrent )?requests|throttl|\b[tr]p[md]\b",
    r"(?:tokens?|requests?)[ _-]per[ _-](?:sec|min|hour|day)|too many tokens, please wait",
    r"allocated quota exceeded|quota exceeded for (?:quota )?metric|concurrency limit",
    r"gemini-api/docs/rate-limits|model-studio/error-code#token-limit",
    r"频率|限流|并发|速率",
)
QUOTA = (r"quota|usage limit|resource.{0,10}exhausted|使用上限",)
BILLING = (
    r"(?:insufficient|not enough|no|out of|more|negative)[ _](?:\w+ )?(?:credit|balance|funds)",
    r"(?:credits?|balance).{0,30}(?:\blow\b|insufficient|exhausted|depleted|not enough|used up)",
    r"(?:spend|spending|cost|billing|credit|budget|key)(?: hard)? (?:limit|cap)\b",
    r"budget (?:has been |is )?exceeded|exceeded.{0,30}(?:budget|included credits)",
    r"check your plan and billing|payment required|good standing|overdue|arrear|recharge",
    r"billing.{0,30}(?:enabled|disabled|not active)|enable billing",
    r"(?:purchase|buy|add) (?:more )?credits|any credits|free tier.{0,30}exhausted",
    r"余额|欠费|充值|额度.{0,4}(?:不足|用尽)",
    r"(?:package|plan|subscription|trial) (?:has )?expired|套餐.{0,6}到期",
    r"specified.{0,20}usage limits|extra usage|payment method",
)
OVERLOADED = (
    r"overloaded|(?:at|over|insufficient|out of|no) capacity|capacity (?:exceeded|limit)",
    r"high (?:demand|traffic|load)|(?:server|service|system|model) (?:is )?(?:too )?busy",
    r"loading model|model is (?:currently |still )?loading|负载|繁忙|过载|访问量过大",
    r"has crashed|model (?:was )?unloaded|out of memory",
    r"system capacity|background loop has errored",
)
SERVER_FAULT = (
    r"internal (?:server )?error|server (?:had an )?error|unavailable|bad gateway",
    r"error occurred while processing|try again|retry your request",
)
AUTH = (
    r"(?:invalid|incorrect|missing|no|wrong|expired|bad) (?:x-)?(?:api[ _-]?key|credentials)",
    r"(?:api[ _-]?key|(?:security|access|bearer|oauth) token|credentials?).{0,40}"
    r"(?:invalid|not valid|expired|missing|not found|revoked|leaked|incorrect)",
    r"unauthori[sz]ed|unauthenticated|authentication (?:fail|error|required)|permission denied",
    r"(?:location|country|region|territory).{0,20}not supported|organization has been disabled",
    r"令牌.{0,6}(?:无效|过期)|无效的令牌|身份验证",
    r"operation not allowed|not authorized|(?:organization|account) must be verified",
    r"(?:account|organization).{0,30}(?:locked|suspended|deactivated|restricted|inactive)",
    r"invalid api token|unable to locate credentials|only authorized for use",
)
TIMED_OUT = (r"timed[ -]?out|deadline (?:exceeded|expired)|超时",)
TIMEOUT = (*TIMED_OUT, r"time-?out\b")
NETWORK = (
    r"connection (?:error|reset|refused|closed|lost|aborted)|econn(?:reset|refused)",
    r"socket hang up|network error|cannot connect to",
)
STREAM_CUT = (r"stream.{0,20}(?:ended|closed|disconnected|interrupted)|unexpected eof",)
THINKING = (
    r"(?:not support|doesnt support|unsupported|unrecognized|unknown|invalid|not allowed)"
    r".{0,50}(?:thinking|reasoning|\beffort|\bthink\b)",
    r"(?:thinking|reasoning|\beffort|\bthink\b).{0,70}(?:not (?:supported|permitted|allowed|enabled"
    r"|available)|unsupported|invalid|mandatory|cannot be disabled|out of range|one of"
    r"|(?:should|must) be (?:none|minimal|low|set to false|between|greater)|unknown variant)",
    r"(?:supported values|valid levels).{0,30}\blow, medium|only works in thinking mode",
    r"max_tokens must be greater than thinking|budget_tokens.{0,40}greater than or equal",
    r"unsupported value: (?:minimal|xhigh)",
)
MODEL_NOT_FOUND = (
    r"\bmodels?\b.{0,100}(?:not found|not exist|doesnt exist|decommissioned|deprecated|retired"
    r"|archived|discontinued|sunset|been removed|not deployed|not loaded"
    r"|no longer (?:available|supported)|end of its life|not a valid model)",
    r"(?:unknown|invalid|no such|unsupported|not a valid|unavailable) model\b",
    r"model (?:\S+ )?(?:identifier |id |name )?is (?:invalid|not (?:supported|available))"
    r"(?! with (?:this|the) model)",
    r"no endpoints found|no models? (?:is )?loaded|deployment.{0,30}not exist",
    r"无可用渠道",
    r"on-demand throughput isnt supported|non-serverless model|not a chat model",
    r"(?:not found|not find|cannot find|failed to load) (?:the )?model",
    r"supported (?:api )?model names",
    r"(?:no|unknown) (?:\w+ ){0,2}(?:providers?|deployments?|channel).{0,30}model",
    r"模型.{0,30}(?:不存在|下线)",
)
BAD_TRANSCRIPT = (
    r"tool_use_id|tool_?call_?id|tool call id|tool_use\.(?:id|input|name)|tooluseid|\bcall_id",
    r"tool[_ ]?(?:use|result|call)s?.{0,60}(?:without|must be followed|must be unique|must follow"
    r"|does not follow|exceeds the number|not found)|expected toolresult",
    r"role tool|no tool (?:output|call) found|function[ _.](?:response|call) (?:turn|parts)",
    r"number of function calls and responses|duplicate.{0,20}(?:tool_use|tool.call|item)",
    r"roles? must alternate|must alternate between|(?:expected last|unexpected) role|successive",
    r"(?:first|last|final) message must|conversation must (?:start|end)|assistant message prefill",
    r"thought[ _]?signature|invalid signature|thinking\.signature|encrypted[ _]content",
    r"reasoning_content.{0,50}(?:passed back|missing)|missing reasoning_content",
    r"expected thinking or redacted_thinking|thinking blocks?\b|without its required",
    r"(?:content|message|text|parts).{0,60}(?:non-?empty|non-whitespace|(?:not|cannot) be empty"
    r"|is blank|is empty|trailing whitespace)",
    r"parse tool call arguments|invalid (?:tool call|function) arguments|content or tool_calls",
    r"messages[.\[]\d+\]?\.tool_calls|item with id.{0,100}not found",
    r"tool(?:use|result)\.|(?:invalid|unknown) (?:message )?role|surrogate|messages ?参数非法",
    r"messages\.\d+\.content: field required",
    r"(?:must not|cannot) be (?:an )?empty.{0,30}(?:message|content)",
    r"(?:content|message).{0,60}(?:must not be (?:an )?empty|must have (?:a )?content)",
    r"tool (?:results?|messages?).{0,40}(?:must|cannot|preced)|messages parameter is illegal",
    r"(?:function\.)?arguments.{0,50}(?:json|valid)",
    r"system message must be|assistant messages at the end",
    r"(?:messages|remove the).{0,30}reasoning_(?:content|details)|no user query",
    r"messages[.\[]\d.{0,30}(?:thinking_blocks|reasoning)|empty (?:text|content|message)|u/a/u",
    r"content: expected a string, got null|required oneof field data|at least one message",
    r"messages: empty array",
)
IMAGE = (
    r"(?:invalid|unsupported|corrupt|process|decod|download|load|identify|not support"
    r"|doesnt support|too many|that support).{0,40}(?:image|\bvision|multi-?modal)",
    r"image.{0,80}(?:exceed|too (?:large|small|big)|invalid|not valid|not supported|unsupported"
    r"|not match|only supported|corrupt|could not|cannot|must be|should be)",
    r"not a multi-?modal model|unknown variant image_url|at most \d+ image|图片",
    r"unexpected item type in content|messages\.content\.type is invalid",
)
DOCUMENT = (
    r"(?:not support|unsupported|invalid|not (?:a )?valid|could not|unable to).{0,40}"
    r"(?:\bpdfs?\b|\bdocuments?\b|file (?:input|content|type|data)|content\[\]\.type)",
    r"(?:\bpdfs?\b|file (?:input|content)s?).{0,40}(?:not (?:valid|supported)|unsupported)",
)
NO_VISION = (r"support.{0,10}(?:image|vision)",)
CONTENT_FILTER = (
    r"content[ _](?:management |moderation )?(?:filter|polic)|usage polic|exists risk",
    r"(?:inappropriate|sensitive|unsafe|prohibited|harmful)[ _](?:content|information)",
    r"flagged|safety (?:system|filter|reasons|check)|considered high risk|violates usage",
    r"敏感|不安全|违规",
    r"new_sensitive|moderation|sensitive words|(?:response|prompt|content) (?:was |is )?blocked",
    r"violat.{0,40}(?:terms of|polic|guidelines)",
)

# A refusal in words that no pattern above knows still names what it is about.
ABOUT_LENGTH = (
    r"context[ _](?:length|window|size|limit)|(?:input|prompt|total)[ _](?:tokens?|length)",
    r"(?:text|content|history|sequence).{0,20}too long|kv cache|上下文",
)
ABOUT_IMAGES = (
    r"\bimages?\b|image_url|\bvision\b|\bvlm\b|multi-?modal|text-only|mmproj",
    r"provided url|\bmedia\b|图像",
)
ABOUT_HISTORY = (
    r"\broles?\b(?!.{0,40}(?:system|developer))|(?:assistant|tool|user|system) (?:message|turn)",
    r"tool[_ ]?(?:result|response|output)|tool_calls|tool_use\b|function[_ ]?response",
    r"\bsignature|conversation|message (?:order|sequence|history)",
)
ABOUT_SAFETY = (r"\bsafety\b|guardrail|content (?:risk|security|review)|recitation|审核|风险",)
ABOUT_FAULTS = (r"internal (?:server )?error|temporarily|(?:try again|retry) later|稍后",)
ABOUT_THINKING = (r"thinking|reasoning|\beffort\b|budget_tokens|思考",)
ABOUT_MONEY = (r"billing|\bcredits?\b|\bbalance\b|subscription|\b(?:paid|plan)\b|额度",)
ABOUT_KEYS = (r"api[ _-]?key|authenticat|credential|permission|access denied|密钥",)

BAD_REQUEST = (
    r"(?:unsupported|unknown|unrecognized|invalid) (?:parameter|request|argument)",
    r"chat template|requires --|failed to (?:parse|deserialize)|not implemented",
)

# Refusals that name their remedy, by the trait that the model turns out to have.
DEMANDS = {
    "reply_after_results": (
        r"role user after role tool|user (?:message )?(?:can ?not|must not) follow.{0,12}tool",
        r"after (?:a )?tool (?:message|result|response)s?.{0,30}assistant",
    ),
    "reasoning": (
        r"reasoning_content.{0,60}(?:passed back|missing|required|(?:not|cannot) be empty)",
        r"missing (?:required )?(?:field:? )?reasoning_content",
    ),
    "no_reasoning": (
        r"reasoning_(?:content|details).{0,80}(?:unsupported|not (?:permitted|supported|allowed))",
        r"(?:remove the|unknown field|unrecognized \w+|extra_forbidden).{0,80}reasoning_content",
    ),
    "short_ids": (r"tool call id.{0,100}length of 9",),
}
