-- No call of a lane is due before this, so a lane whose calls all wait for later is not read.
ALTER TABLE lanes ADD COLUMN due BIGINT NOT NULL DEFAULT 0;
CREATE INDEX lanes_due ON lanes (due);

-- A random number that changes with each new key, and so tells whether an order of the keys is still whole.
ALTER TABLE keyspaces ADD COLUMN stamp BIGINT NOT NULL DEFAULT 0;
