package apiserver

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// registry begins the key of every object.
const registry = "/registry/"

// scanPage is how many objects are in memory at a time. Each may have a megabyte.
const scanPage = 64

// keyPage is how many keys are listed at a time. etcd counts all of a range, whatever the limit,
// so a scan that asked for each page of objects by a limit would take time in the square of their number.
const keyPage = 32 << 10

// An objectKey is what an object's key in the database says of it.
type objectKey struct{ group, resource, namespace, name string }

func parseKey(key []byte) (k objectKey) {
	parts := strings.Split(strings.TrimPrefix(string(key), registry), "/")
	if len(parts) > 1 && strings.Contains(parts[0], ".") {
		k.group, parts = parts[0], parts[1:]
	}
	k.resource = parts[0]
	k.name = parts[len(parts)-1]
	if len(parts) > 2 {
		k.namespace = parts[1]
	}
	return k
}

// scan calls each for every stored object, and returns the revision that it read.
func (db *database) scan(ctx context.Context, each func(*mvccpb.KeyValue) error) (revision int64, err error) {
	return db.scanAt(ctx, 0, each)
}

// scanAt is scan at one revision, where 0 is the latest.
func (db *database) scanAt(ctx context.Context, revision int64, each func(*mvccpb.KeyValue) error) (int64, error) {
	from, end := registry, clientv3.GetPrefixRangeEnd(registry)
	for {
		keys, err := db.client.KV.Get(ctx, from,
			clientv3.WithRange(end), clientv3.WithKeysOnly(), clientv3.WithLimit(keyPage), clientv3.WithRev(revision))
		if err != nil {
			return 0, err
		}
		revision = cmp.Or(revision, keys.Header.Revision)
		for some := range slices.Chunk(keys.Kvs, scanPage) {
			next := string(some[len(some)-1].Key) + "\x00"
			page, err := db.client.KV.Get(ctx, from, clientv3.WithRange(next), clientv3.WithRev(revision))
			if err != nil {
				return 0, err
			}
			for _, kv := range page.Kvs {
				if err := each(kv); err != nil {
					return 0, err
				}
			}
			from = next
		}
		if !keys.More {
			return revision, nil
		}
	}
}
