package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

// The names of keys are encrypted, so the database cannot sort them. A process that has had to sort a large
// keyspace remembers the order for a moment, so that the pages which follow cost no more than their own keys.
const (
	leastOrderedKeys = 256
	keyOrderLifetime = 10 * time.Second
	maxKeyOrderBytes = 64 << 20 // of all tenants together
)

// A sealedKey is a key's name as it is stored.
type sealedKey struct {
	digest string
	name   []byte
}

// A keyOrder is the keys of a keyspace, in the order of their names. Some may have been removed since.
type keyOrder struct {
	keys  []sealedKey
	stamp int64 // the keyspace's, from before the keys were read
	size  int
	made  time.Time
}

// A keyspaceID names one keyspace of one tenant.
type keyspaceID struct{ tenant, uid, keyspace string }

// keyOrders are those that a process remembers.
type keyOrders struct {
	mu     sync.Mutex // guards orders
	orders map[keyspaceID]*keyOrder
}

// Keys returns the first n keys that have the prefix and come after a key, in byte order.
func (s *Store) Keys(ctx context.Context, t Tenant, keyspace, prefix, after string, n int) (names []string, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return nil, err
	}
	nameOf := func(key sealedKey) string { return string(k.open(key.digest, key.name)) }
	id := keyspaceID{t.Name, t.UID, keyspace}
	err = s.read(ctx, t, func(q *session) {
		keys := q.orderedKeys(id, k)
		first := sort.Search(len(keys), func(i int) bool {
			name := nameOf(keys[i])
			return name > after && name >= prefix
		})
		keys = keys[first:]
		end := sort.Search(len(keys), func(i int) bool { return !strings.HasPrefix(nameOf(keys[i]), prefix) })
		for candidates := range slices.Chunk(keys[:end], max(n, pageSize)) {
			for _, key := range q.liveKeys(id, candidates) {
				names = append(names, nameOf(key))
			}
			if len(names) >= n {
				break
			}
		}
	})
	return names[:min(n, len(names))], err
}

// orderedKeys returns all keys that a keyspace has, and perhaps some that it has had.
func (q *session) orderedKeys(id keyspaceID, k key) []sealedKey {
	order := &keyOrder{made: time.Now()}
	q.query(`SELECT stamp FROM keyspaces WHERE uid = $1 AND keyspace = $2`, id.uid, id.keyspace).one(&order.stamp)
	if known := q.store.keyOrders.get(id); known != nil && known.stamp == order.stamp {
		return known.keys
	}
	byName := map[string]sealedKey{}
	var key sealedKey
	rows := q.query(`SELECT digest, name FROM entries WHERE uid = $1 AND keyspace = $2`, id.uid, id.keyspace)
	for range rows.each(&key.digest, &key.name) {
		byName[string(k.open(key.digest, key.name))] = key
		order.size += len(key.digest) + len(key.name) + rowOverhead
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		order.keys = append(order.keys, byName[name])
	}
	if q.err == nil && len(order.keys) >= leastOrderedKeys {
		q.store.keyOrders.put(id, order)
	}
	return order.keys
}

// liveKeys returns those of keys that the keyspace has now.
func (q *session) liveKeys(id keyspaceID, keys []sealedKey) []sealedKey {
	args := []any{id.uid, id.keyspace}
	var places []string
	for _, key := range keys {
		args = append(args, key.digest)
		places = append(places, fmt.Sprintf("$%d", len(args)))
	}
	rows := q.query(`SELECT digest FROM entries WHERE uid = $1 AND keyspace = $2
		AND digest IN (`+strings.Join(places, ", ")+`) AND `+q.store.isLive(), args...)
	live := map[string]bool{}
	var digest string
	for range rows.each(&digest) {
		live[digest] = true
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key sealedKey) bool { return !live[key.digest] })
}

func (o *keyOrders) get(id keyspaceID) *keyOrder {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.orders[id]
}

// put remembers an order, if there is room for it.
func (o *keyOrders) put(id keyspaceID, order *keyOrder) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.orders, id)
	size := order.size
	for _, other := range o.orders {
		size += other.size
	}
	if size <= maxKeyOrderBytes {
		o.orders[id] = order
	}
}

// dropOld forgets the orders that have had their lifetime.
func (o *keyOrders) dropOld() {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.orders, func(_ keyspaceID, order *keyOrder) bool { return time.Since(order.made) > keyOrderLifetime })
}

// Holds counts the keyspaces of a namespace whose order this process remembers.
func (s *Store) Holds(namespace string) map[string]int {
	s.keyOrders.mu.Lock()
	defer s.keyOrders.mu.Unlock()
	count := 0
	for id := range s.keyOrders.orders {
		if id.tenant == namespace {
			count++
		}
	}
	return map[string]int{"cacheEntries": count}
}
