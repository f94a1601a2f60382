-- The bytes of runs are counted in call_bytes.
ALTER TABLE tenants ADD COLUMN runs BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN ended_runs BIGINT NOT NULL DEFAULT 0;

CREATE TABLE runs (
  uid      TEXT NOT NULL,
  key      TEXT NOT NULL,   -- begins with the time of its start
  digest   TEXT NOT NULL,   -- of its function and its ID
  function TEXT NOT NULL,
  version  TEXT NOT NULL,
  state    TEXT NOT NULL,
  started  BIGINT NOT NULL,
  due      BIGINT NOT NULL, -- its next delivery, or the end of a lease; 0 if only an event can wake it
  ended    BIGINT NOT NULL,
  claims   BIGINT NOT NULL, -- only the latest claim may write to its journal
  size     BIGINT NOT NULL, -- with its journal
  progress BYTEA NOT NULL,
  input    BYTEA,
  output   BYTEA,
  PRIMARY KEY (uid, key)
);
CREATE UNIQUE INDEX runs_digest ON runs (digest);
CREATE INDEX runs_due ON runs (uid, function, due) WHERE due > 0;
CREATE INDEX runs_state ON runs (uid, state, ended) WHERE state <> 'waiting';

-- A run's steps, numbered from 1, and the events that it keeps, numbered from -1.
CREATE TABLE journal (
  uid     TEXT NOT NULL,
  run     TEXT NOT NULL,   -- the run's key
  number  BIGINT NOT NULL,
  ending  BIGINT NOT NULL, -- its place among the steps that have ended, or 0
  due     BIGINT NOT NULL, -- for an event, when it was sent
  event   TEXT NOT NULL,   -- a digest of the name of the event that it is, or waits for
  size    BIGINT NOT NULL,
  content BYTEA NOT NULL,
  result  BYTEA,
  PRIMARY KEY (uid, run, number)
);
CREATE INDEX journal_open ON journal (uid, run, number) WHERE ending = 0;
