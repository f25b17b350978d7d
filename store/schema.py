"""The log's format in SQLite. Only the views are public."""

APPLICATION_ID = 0x54524E4C  # "TRNL"
FORMAT = 1

LOG = (
    """CREATE TABLE log_sessions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    head INTEGER NOT NULL,
    parent INTEGER,
    forked_at INTEGER NOT NULL
)""",
    """CREATE TABLE log_events (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    type TEXT NOT NULL,
    run TEXT,
    state TEXT NOT NULL,
    salt BLOB NOT NULL,
    digest BLOB NOT NULL,
    chain BLOB NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (session, seq)
)""",
    # A delta takes its run, state and base time from the last row of log_events before it.
    """CREATE TABLE log_deltas (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    ms INTEGER NOT NULL,
    part INTEGER NOT NULL,
    text TEXT NOT NULL,
    name TEXT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID""",
    "CREATE TABLE log_blobs (key TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    message_id TEXT,
    run TEXT,
    type TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (session, message_id)
)""",
)

PROJECTIONS = {
    "proj_runs": """CREATE TABLE proj_runs (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    run TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER,
    status TEXT NOT NULL,
    model TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    cause TEXT,
    message TEXT,
    tags TEXT NOT NULL,
    parent_session TEXT,
    parent_run TEXT,
    parent_call TEXT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID""",
    "proj_model_calls": """CREATE TABLE proj_model_calls (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    number INTEGER,
    run TEXT,
    started INTEGER NOT NULL,
    model TEXT NOT NULL,
    provider TEXT,
    key_name TEXT,
    purpose TEXT NOT NULL,
    status TEXT NOT NULL,
    ended INTEGER,
    first_token_ms INTEGER,
    cause TEXT,
    retry_after REAL,
    cost REAL,
    input INTEGER,
    output INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    reasoning INTEGER,
    source_id TEXT,
    source_request TEXT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID""",
    "proj_tool_calls": """CREATE TABLE proj_tool_calls (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    position INTEGER NOT NULL,
    run TEXT,
    name TEXT NOT NULL,
    started INTEGER,
    ended INTEGER,
    outcome TEXT,
    result_tokens INTEGER,
    PRIMARY KEY (session, seq, position)
) WITHOUT ROWID""",
    "proj_inputs": """CREATE TABLE proj_inputs (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message_id TEXT,
    delivered INTEGER NOT NULL,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID""",
    "proj_imports": """CREATE TABLE proj_imports (
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    format TEXT NOT NULL,
    cwd TEXT,
    parent_session TEXT,
    copied_from TEXT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID""",
}

INDEXES = (
    "CREATE INDEX proj_copies ON proj_imports (copied_from) WHERE copied_from IS NOT NULL",
    "CREATE INDEX proj_source_ids ON proj_model_calls (source_id) WHERE source_id IS NOT NULL",
    "CREATE INDEX proj_open_runs ON proj_runs (session) WHERE status = 'open'",
    "CREATE INDEX proj_failed_calls ON proj_model_calls (ended) WHERE cause IS NOT NULL",
    "CREATE INDEX proj_message_ids ON proj_inputs (session, message_id)",
    "CREATE INDEX proj_pending_inputs ON proj_inputs (session) WHERE delivered = 0",
)

VIEWS = {
    "events": """
SELECT s.name AS session, e.seq, e.time, e.type, e.run, e.state, e.data
FROM log_events e JOIN log_sessions s ON s.id = e.session
UNION ALL
SELECT s.name, d.seq, e.time + d.ms, 'model.delta', e.run, e.state,
    CASE WHEN d.part < 2
    THEN json_object('kind', CASE d.part WHEN 0 THEN 'text' ELSE 'reasoning' END, 'text', d.text)
    ELSE json_object('kind', 'tool_call', 'text', d.text, 'index', d.part - 2, 'name', d.name)
    END
FROM log_deltas d JOIN log_sessions s ON s.id = d.session
JOIN log_events e ON e.session = d.session
    AND e.seq = (SELECT max(seq) FROM log_events WHERE session = d.session AND seq < d.seq)""",
    "sessions": """
SELECT s.name AS session, s.head AS seq, p.name AS forked_from, nullif(s.forked_at, 0) AS forked_at,
    (SELECT time FROM log_events WHERE session = s.id ORDER BY seq LIMIT 1) AS started,
    (SELECT time FROM log_events WHERE session = s.id ORDER BY seq DESC LIMIT 1) AS updated,
    (SELECT state FROM log_events WHERE session = s.id ORDER BY seq DESC LIMIT 1) AS state
FROM log_sessions s LEFT JOIN log_sessions p ON p.id = s.parent""",
    "runs": """
SELECT s.name AS session, seq, run, started, ended, status, model, attempts, cause, message, tags,
    parent_session, parent_run, parent_call
FROM proj_runs r JOIN log_sessions s ON s.id = r.session""",
    "model_calls": """
SELECT s.name AS session, seq, number, run, started, ended, first_token_ms, model, provider,
    key_name, purpose, status, cause, input, output, cache_read, cache_write, reasoning, cost
FROM proj_model_calls c JOIN log_sessions s ON s.id = c.session""",
    "tool_calls": """
SELECT s.name AS session, seq, position, run, t.name, started, ended, outcome, result_tokens
FROM proj_tool_calls t JOIN log_sessions s ON s.id = t.session""",
    # An imported session has no runs, so an imported sub-agent's parent is named here.
    "imports": """
SELECT s.name AS session, format, cwd, parent_session
FROM proj_imports i JOIN log_sessions s ON s.id = i.session""",
}
