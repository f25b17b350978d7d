-- What release 0.1.0 ran to make a log on PostgreSQL.
CREATE TABLE turnlog_format (version INTEGER NOT NULL);
INSERT INTO turnlog_format VALUES (1);
CREATE TABLE log_sessions (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    head BIGINT NOT NULL,
    parent BIGINT,
    forked_at BIGINT NOT NULL
);
CREATE TABLE log_events (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    time BIGINT NOT NULL,
    type TEXT COLLATE "C" NOT NULL,
    run TEXT COLLATE "C",
    state TEXT COLLATE "C" NOT NULL,
    salt BYTEA NOT NULL,
    digest BYTEA NOT NULL,
    chain BYTEA NOT NULL,
    data TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (session, seq)
);
ALTER TABLE log_events ALTER data SET STATISTICS 0;
CREATE TABLE log_deltas (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    ms BIGINT NOT NULL,
    part BIGINT NOT NULL,
    text TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C",
    PRIMARY KEY (session, seq)
);
ALTER TABLE log_deltas ALTER text SET STATISTICS 0;
CREATE TABLE log_blobs (key TEXT COLLATE "C" PRIMARY KEY, data BYTEA NOT NULL);
ALTER TABLE log_blobs ALTER data SET STATISTICS 0;
CREATE TABLE inbox (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session TEXT COLLATE "C" NOT NULL,
    message_id TEXT COLLATE "C",
    run TEXT COLLATE "C",
    type TEXT COLLATE "C" NOT NULL,
    data TEXT COLLATE "C" NOT NULL,
    UNIQUE (session, message_id)
);
ALTER TABLE inbox ALTER data SET STATISTICS 0;
CREATE TABLE proj_runs (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    run TEXT COLLATE "C" NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT,
    status TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    attempts BIGINT NOT NULL,
    cause TEXT COLLATE "C",
    message TEXT COLLATE "C",
    tags TEXT COLLATE "C" NOT NULL,
    parent_session TEXT COLLATE "C",
    parent_run TEXT COLLATE "C",
    parent_call TEXT COLLATE "C",
    PRIMARY KEY (session, seq)
);
ALTER TABLE proj_runs ALTER message SET STATISTICS 0;
ALTER TABLE proj_runs ALTER tags SET STATISTICS 0;
CREATE TABLE proj_model_calls (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    number BIGINT,
    run TEXT COLLATE "C",
    started BIGINT NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    provider TEXT COLLATE "C",
    key_name TEXT COLLATE "C",
    purpose TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    ended BIGINT,
    first_token_ms BIGINT,
    cause TEXT COLLATE "C",
    retry_after DOUBLE PRECISION,
    cost DOUBLE PRECISION,
    input BIGINT,
    output BIGINT,
    cache_read BIGINT,
    cache_write BIGINT,
    reasoning BIGINT,
    source_id TEXT COLLATE "C",
    source_request TEXT COLLATE "C",
    PRIMARY KEY (session, seq)
);
CREATE TABLE proj_tool_calls (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    position BIGINT NOT NULL,
    run TEXT COLLATE "C",
    name TEXT COLLATE "C" NOT NULL,
    started BIGINT,
    ended BIGINT,
    outcome TEXT COLLATE "C",
    result_tokens BIGINT,
    PRIMARY KEY (session, seq, position)
);
CREATE TABLE proj_inputs (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    message_id TEXT COLLATE "C",
    delivered BIGINT NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE TABLE proj_imports (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    format TEXT COLLATE "C" NOT NULL,
    cwd TEXT COLLATE "C",
    parent_session TEXT COLLATE "C",
    copied_from TEXT COLLATE "C",
    PRIMARY KEY (session, seq)
);
CREATE INDEX proj_copies ON proj_imports (copied_from) WHERE copied_from IS NOT NULL;
CREATE INDEX proj_source_ids ON proj_model_calls (source_id) WHERE source_id IS NOT NULL;
CREATE INDEX proj_open_runs ON proj_runs (session) WHERE status = 'open';
CREATE INDEX proj_failed_calls ON proj_model_calls (ended) WHERE cause IS NOT NULL;
CREATE INDEX proj_message_ids ON proj_inputs (session, message_id);
CREATE INDEX proj_pending_inputs ON proj_inputs (session) WHERE delivered = 0;
CREATE VIEW events AS 
SELECT s.name AS session, e.seq, e.time, e.type, e.run, e.state, e.data
FROM log_events e JOIN log_sessions s ON s.id = e.session
UNION ALL
SELECT s.name, d.seq, e.time + d.ms, 'model.delta', e.run, e.state,
    CASE WHEN d.part < 2
    THEN (SELECT replace(row_to_json(o)::text, '﷐0', E'\\u0000') FROM (SELECT CASE d.part WHEN 0 THEN 'text' ELSE 'reasoning' END AS "kind", d.text AS "text") o)
    ELSE (SELECT replace(row_to_json(o)::text, '﷐0', E'\\u0000') FROM (SELECT 'tool_call' AS "kind", d.text AS "text", d.part - 2 AS "index", d.name AS "name") o)
    END
FROM log_deltas d JOIN log_sessions s ON s.id = d.session
JOIN log_events e ON e.session = d.session
    AND e.seq = (SELECT max(seq) FROM log_events WHERE session = d.session AND seq < d.seq);
CREATE VIEW sessions AS 
SELECT s.name AS session, s.head AS seq, p.name AS forked_from, nullif(s.forked_at, 0) AS forked_at,
    (SELECT time FROM log_events WHERE session = s.id ORDER BY seq LIMIT 1) AS started,
    (SELECT time FROM log_events WHERE session = s.id ORDER BY seq DESC LIMIT 1) AS updated,
    (SELECT state FROM log_events WHERE session = s.id ORDER BY seq DESC LIMIT 1) AS state
FROM log_sessions s LEFT JOIN log_sessions p ON p.id = s.parent;
CREATE VIEW runs AS 
SELECT s.name AS session, seq, run, started, ended, status, model, attempts, cause, message, tags,
    parent_session, parent_run, parent_call
FROM proj_runs r JOIN log_sessions s ON s.id = r.session;
CREATE VIEW model_calls AS 
SELECT s.name AS session, seq, number, run, started, ended, first_token_ms, model, provider,
    key_name, purpose, status, cause, input, output, cache_read, cache_write, reasoning, cost
FROM proj_model_calls c JOIN log_sessions s ON s.id = c.session;
CREATE VIEW tool_calls AS 
SELECT s.name AS session, seq, position, run, t.name, started, ended, outcome, result_tokens
FROM proj_tool_calls t JOIN log_sessions s ON s.id = t.session;
CREATE VIEW imports AS 
SELECT s.name AS session, format, cwd, parent_session
FROM proj_imports i JOIN log_sessions s ON s.id = i.session;
