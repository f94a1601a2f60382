package store

import (
	"context"
	"fmt"
	"math/rand/v2"
)

// maxEmptyKeyspaces is how many empty keyspaces a tenant keeps rows for. Those rows say only which versions have been used.
const maxEmptyKeyspaces = 1000

// A Keyspace summarizes a keyspace that has keys. Bytes is what those count for in the tenant's limit.
type Keyspace struct {
	Name  string `json:"name"`
	Keys  int64  `json:"keys"`
	Bytes int64  `json:"bytes"`
}

// Keyspaces returns a tenant's keyspaces, in no order.
func (s *Store) Keyspaces(ctx context.Context, t Tenant) (all []Keyspace, err error) {
	err = s.read(ctx, t, func(q *session) {
		var k Keyspace
		rows := q.query(`SELECT keyspace, count(*), sum(size) FROM entries WHERE uid = $1 AND `+s.isLive()+` GROUP BY keyspace`, t.UID)
		for range rows.each(&k.Name, &k.Keys, &k.Bytes) {
			all = append(all, k)
		}
	})
	return all, err
}

// PurgeKeyspace deletes all keys of a keyspace at one moment, and returns how many there were.
//
// One commit marks every version so far as purged, which hides the keys. Their rows are
// then removed page by page, and if that is cut short, by Sweep. Later writes have higher versions, and stay.
func (s *Store) PurgeKeyspace(ctx context.Context, t Tenant, keyspace string) (keys int64, err error) {
	keys, err = s.markPurged(ctx, t, keyspace)
	if err != nil {
		return 0, err
	}
	// The keys are gone for every reader, whether or not this works.
	_ = s.removeAll(ctx, t, func(x *tx) int { return x.removePurged(keyspace) })
	return keys, nil
}

func (s *Store) markPurged(ctx context.Context, t Tenant, keyspace string) (keys int64, err error) {
	err = s.write(ctx, t, maxWriteBytes, func(x *tx) error {
		var highest int64
		x.query(`SELECT count(*) FILTER (WHERE `+s.isLive()+`), coalesce(max(version), 0)
			FROM entries WHERE uid = $1 AND keyspace = $2`, t.UID, keyspace).one(&keys, &highest)
		x.exec(`UPDATE keyspaces SET purged = $3, retired = CASE WHEN retired > $3 THEN retired ELSE $3 END
			WHERE uid = $1 AND keyspace = $2`, t.UID, keyspace, highest)
		return nil
	})
	return keys, err
}

// removePurged deletes a page of a keyspace's purged entries.
func (x *tx) removePurged(keyspace string) int {
	var purged int64
	x.query(`SELECT purged FROM keyspaces WHERE uid = $1 AND keyspace = $2`, x.tenant.UID, keyspace).one(&purged)
	if purged == 0 {
		return 0
	}
	n := x.removeEntries(`AND keyspace = $3 AND version <= $4`, keyspace, purged)
	if n < pageSize {
		x.exec(`UPDATE keyspaces SET purged = 0 WHERE uid = $1 AND keyspace = $2`, x.tenant.UID, keyspace)
	}
	return n
}

// removeAnyPurged is removePurged for the first of the tenant's keyspaces that has such entries.
func (x *tx) removeAnyPurged() int {
	var keyspace string
	for x.query(`SELECT keyspace FROM keyspaces WHERE uid = $1 AND purged > 0 LIMIT 1`, x.tenant.UID).one(&keyspace) {
		if n := x.removePurged(keyspace); n > 0 {
			return n
		}
	}
	return 0
}

// checkKeys refuses a new key that the tenant or the keyspace has no room for.
func (x *tx) checkKeys(keyspace string, maxKeys int64) error {
	if most := int64(x.tenant.Limits.InEffect().MaxStateKeys); x.keys >= most {
		return overLimit("max-state-keys", "the tenant has its limit of %d keys", most)
	}
	var keys int64
	exists := x.query(`SELECT keys FROM keyspaces WHERE uid = $1 AND keyspace = $2`, x.tenant.UID, keyspace).one(&keys)
	if !exists {
		x.forgetEmptyKeyspaces() // the tenant is about to get one more row
	}
	if keys >= maxKeys {
		const format = "the keyspace %s has its limit of %d keys; delete some, or raise the function's state.maxKeys"
		return &LimitError{"state-keys", fmt.Sprintf(format, keyspace, maxKeys)}
	}
	return nil
}

// forgetEmptyKeyspaces drops the rows of empty keyspaces if there are too many. New keyspaces then begin above all their versions.
func (x *tx) forgetEmptyKeyspaces() {
	var empty, retired int64
	x.query(`SELECT count(*), coalesce(max(retired), 0) FROM keyspaces WHERE uid = $1 AND keys = 0`, x.tenant.UID).one(&empty, &retired)
	if empty >= maxEmptyKeyspaces {
		x.retired = max(x.retired, retired)
		x.exec(`DELETE FROM keyspaces WHERE uid = $1 AND keys = 0`, x.tenant.UID)
	}
}

// addKey counts a new key, and returns a first version that no key of its name can have had.
func (x *tx) addKey(keyspace string) (version int64) {
	x.keys++
	x.query(`INSERT INTO keyspaces (uid, keyspace, keys, retired, stamp) VALUES ($1, $2, 1, $3, $4)
		ON CONFLICT (uid, keyspace) DO UPDATE SET keys = keyspaces.keys + 1, stamp = $4 RETURNING retired + 1`,
		x.tenant.UID, keyspace, x.retired, rand.Int64()).one(&version)
	return version
}

// retireKey counts one key fewer, and keeps new ones from having its versions.
func (x *tx) retireKey(keyspace string, version int64) {
	x.keys--
	x.exec(`UPDATE keyspaces SET keys = keys - 1, retired = CASE WHEN retired > $3 THEN retired ELSE $3 END
		WHERE uid = $1 AND keyspace = $2`, x.tenant.UID, keyspace, version)
}
