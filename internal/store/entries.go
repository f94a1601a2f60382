package store

import (
	"context"
	"errors"
	"time"
)

// ErrConflict says that a key does not have the version which a write expected.
var ErrConflict = errors.New("the key has another version than expected; read it again")

// AnyVersion makes a write unconditional. Version 0 is that of a key which does not exist.
const AnyVersion = -1

// An Entry is a key of a keyspace, and its value.
type Entry struct {
	Keyspace string    `json:"keyspace"`
	Key      string    `json:"key"`
	Value    []byte    `json:"value"`
	Version  int64     `json:"version"`
	Expires  time.Time `json:"expiresAt,omitzero"`
	// TTL, if set, has Put make Expires that long after the write.
	TTL time.Duration `json:"-"`
}

// isLive is the condition that a row of entries has neither expired nor been purged.
func (s *Store) isLive() string {
	return `(expires = 0 OR expires > ` + s.clock + `) AND
		version > coalesce((SELECT purged FROM keyspaces k WHERE k.uid = entries.uid AND k.keyspace = entries.keyspace), 0)`
}

// An entryRef identifies an entry's row, and has the size that the row counts for.
type entryRef struct {
	keyspace, digest string
	size             int64
}

func (k key) entryRef(keyspace, name string) entryRef {
	return entryRef{keyspace: keyspace, digest: k.digest(keyspace + "/" + name)}
}

// Get returns an entry that has not expired.
func (s *Store) Get(ctx context.Context, t Tenant, keyspace, name string) (Entry, error) {
	e := Entry{Keyspace: keyspace, Key: name}
	k, err := s.keyOf(t)
	if err != nil {
		return e, err
	}
	p := k.entryRef(keyspace, name)
	err = s.read(ctx, t, func(q *session) {
		q.query(`SELECT version, expires, value FROM entries WHERE uid = $1 AND keyspace = $2 AND digest = $3 AND `+s.isLive(),
			t.UID, keyspace, p.digest).one(&e.Version, (*unixMillis)(&e.Expires), &e.Value)
	})
	e.Value = k.open(p.digest, e.Value)
	switch {
	case err != nil:
		return e, err
	case e.Version == 0:
		return e, ErrNotFound
	case e.Value == nil:
		return e, errors.New("the stored value is damaged; write or delete the key")
	}
	return e, nil
}

// find fills in the size of the row at p, and returns its version. It removes one that has expired or been purged.
func (x *tx) find(p *entryRef) (version int64) {
	var live bool
	p.size = 0
	found := x.query(`SELECT version, size, `+x.store.isLive()+` FROM entries WHERE uid = $1 AND keyspace = $2 AND digest = $3`,
		x.tenant.UID, p.keyspace, p.digest).one(&version, &p.size, &live)
	if found && !live {
		x.removeEntry(*p, version)
		p.size = 0
		return 0
	}
	return version
}

// Put writes an entry if its key has e.Version, and returns the new version. maxKeys is the keyspace's own limit.
func (s *Store) Put(ctx context.Context, t Tenant, e Entry, maxKeys int64) (version int64, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return 0, err
	}
	p := k.entryRef(e.Keyspace, e.Key)
	name := k.seal(p.digest, []byte(e.Key))
	value := k.seal(p.digest, append([]byte{}, e.Value...)) // nil would be stored as NULL
	size := int64(len(name) + len(value) + rowOverhead)
	err = s.write(ctx, t, len(value), func(x *tx) error {
		version = x.find(&p)
		if e.Version != AnyVersion && e.Version != version {
			return ErrConflict
		}
		checkLimits := func() error {
			if version == 0 {
				if err := x.checkKeys(e.Keyspace, maxKeys); err != nil {
					return err
				}
			}
			return x.checkBytes("max-state-bytes", t.Limits.InEffect().MaxStateBytes, x.stateBytes, size-p.size)
		}
		makeRoom := func() int {
			n := x.removePurged(e.Keyspace)
			n += x.removeAnyPurged()
			n += x.removeExpired()
			return n
		}
		if err := withRoom(checkLimits, makeRoom); err != nil {
			return err
		}
		if version == 0 {
			version = x.addKey(e.Keyspace)
		} else {
			version++
		}
		if e.TTL > 0 {
			e.Expires = x.now.Add(e.TTL)
		}
		x.stateBytes += size - p.size
		x.exec(`INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (uid, keyspace, digest) DO UPDATE SET version = $4, expires = $5, size = $6, value = $8`,
			t.UID, e.Keyspace, p.digest, version, millis(e.Expires), size, name, value)
		return nil
	})
	return version, err
}

// Delete removes a key if it has the version.
func (s *Store) Delete(ctx context.Context, t Tenant, keyspace, name string, version int64) error {
	k, err := s.keyOf(t)
	if err != nil {
		return err
	}
	p := k.entryRef(keyspace, name)
	return s.write(ctx, t, 0, func(x *tx) error {
		stored := x.find(&p)
		switch {
		case version != AnyVersion && version != stored:
			return ErrConflict
		case stored > 0:
			x.removeEntry(p, stored)
		}
		return nil
	})
}

func (x *tx) removeExpired() int {
	return x.removeEntries(`AND expires > 0 AND expires <= $3 ORDER BY expires`, millis(x.now))
}

// removeEntries deletes a page of the tenant's entries. The condition's arguments begin at $3.
func (x *tx) removeEntries(condition string, args ...any) int {
	type row struct {
		entryRef
		version int64
	}
	var rows []row
	var r row
	found := x.queryPage(`SELECT keyspace, digest, size, version FROM entries WHERE uid = $1 `+condition, args...)
	for range found.each(&r.keyspace, &r.digest, &r.size, &r.version) {
		rows = append(rows, r)
	}
	for _, r := range rows {
		x.removeEntry(r.entryRef, r.version)
	}
	return len(rows)
}

func (x *tx) removeEntry(p entryRef, version int64) {
	x.exec(`DELETE FROM entries WHERE uid = $1 AND keyspace = $2 AND digest = $3`, x.tenant.UID, p.keyspace, p.digest)
	x.stateBytes -= p.size
	x.retireKey(p.keyspace, version)
}
