CREATE TABLE plimsoll_log (
    is_the_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_only_row),
    format integer NOT NULL,
    first_key text NOT NULL,
    leader bigint,
    lease_seconds integer NOT NULL DEFAULT 3,
    beat bigint NOT NULL DEFAULT 0,
    settled bigint NOT NULL DEFAULT 0
);

CREATE TABLE plimsoll_journal (
    position bigint PRIMARY KEY,
    next_position bigint NOT NULL,
    checksum bytea NOT NULL,
    batch bytea NOT NULL
);
-- Compressing a batch would take longer than committing it.
ALTER TABLE plimsoll_journal ALTER batch SET STORAGE EXTERNAL;

CREATE TABLE plimsoll_halts (
    name text PRIMARY KEY,
    checkpoint text NOT NULL
);

CREATE TABLE plimsoll_cosignatures (
    witness text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    cosignature bytea NOT NULL,
    PRIMARY KEY (witness, size)
);
