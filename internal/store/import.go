package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// sealOverhead is what encryption adds to a value: a nonce and a tag.
const sealOverhead = 28

// ErrOccupied says that a row of an import has met another in its place.
var ErrOccupied = errors.New("is there already, with other content")

// A Row is what an export has read and Import writes: a Call, a WholeRun, an Entry, an Event, a Position, a LogBlock or UsedVersions.
type Row interface {
	// demand returns what the row counts for in its tenant's limits.
	demand() Demand
	// insert writes the row as it is, unless it has been written before.
	insert(x *tx, k key) error
}

// A Demand is what rows count for in a tenant's limits.
type Demand struct {
	backlog, runs, queueBytes, keys, stateBytes int64
	// content is about how many bytes the rows have, whether or not a limit counts them.
	content int64
}

// Add counts one more row.
func (d *Demand) Add(r Row) {
	more := r.demand()
	d.backlog += more.backlog
	d.runs += more.runs
	d.queueBytes += more.queueBytes
	d.keys += more.keys
	d.stateBytes += more.stateBytes
	d.content += more.content
}

// Check returns a LimitError if a tenant has no room for d beside what Stores has counted.
func (d *Demand) Check(t Tenant, stores map[string]int) error {
	limits := t.Limits.InEffect()
	exceeds := func(more int64, held string, limit float64) bool {
		return more > 0 && limit > 0 && float64(more+int64(stores[held])) > limit
	}
	switch {
	case exceeds(d.backlog, "backlog", float64(limits.MaxBacklog)):
		return overLimit("max-backlog", "its waiting calls would pass the tenant's limit of %d", limits.MaxBacklog.Int())
	case exceeds(d.runs, "runs", float64(limits.MaxRuns)):
		return overLimit("max-runs", "its runs would pass the tenant's limit of %d", limits.MaxRuns.Int())
	case exceeds(d.queueBytes, "queueBytes", float64(limits.MaxQueueBytes)):
		return overLimit("max-queue-bytes", "its calls, runs and events would pass the tenant's limit of %v", limits.MaxQueueBytes.Size())
	case exceeds(d.keys, "stateKeys", float64(limits.MaxStateKeys)):
		return overLimit("max-state-keys", "its state would pass the tenant's limit of %d keys", limits.MaxStateKeys.Int())
	case exceeds(d.stateBytes, "stateBytes", float64(limits.MaxStateBytes)):
		return overLimit("max-state-bytes", "its state would pass the tenant's limit of %v", limits.MaxStateBytes.Size())
	}
	return nil
}

// An Import writes rows in batches. It may be repeated: it skips a row that it has written
// before, and replaces none. Each write keeps to the tenant's limits.
type Import struct {
	Store  *Store
	Tenant Tenant

	rows []Row // of one type
	size int64
}

// Add writes a row, at the latest when Flush is called.
func (im *Import) Add(ctx context.Context, r Row) error {
	// A batch is small, since other tenants' writes wait for it.
	full := len(im.rows) == pageSize || im.size >= maxLogWriteBytes
	if full || len(im.rows) > 0 && reflect.TypeOf(r) != reflect.TypeOf(im.rows[0]) {
		if err := im.Flush(ctx); err != nil {
			return err
		}
	}
	im.rows = append(im.rows, r)
	im.size += r.demand().content
	return nil
}

// Flush returns once all rows that have been added are committed.
func (im *Import) Flush(ctx context.Context) error {
	rows := im.rows
	im.rows, im.size = nil, 0
	if len(rows) == 0 {
		return nil
	}
	k, err := im.Store.keyOf(im.Tenant)
	if err != nil {
		return err
	}
	write := im.Store.writerOf(kindOf(rows[0]))
	return write(ctx, im.Tenant, maxWriteBytes, func(x *tx) error {
		for _, r := range rows {
			if err := r.insert(x, k); err != nil {
				return err
			}
		}
		return nil
	})
}

func kindOf(r Row) kind {
	sameType := func(other Row) bool { return reflect.TypeOf(other) == reflect.TypeOf(r) }
	all := kinds()
	return all[slices.IndexFunc(all, func(k kind) bool { return slices.ContainsFunc(k.movesAs, sameType) })]
}

// demand leaves results out of the limits, since they make room for other calls.
func (c Call) demand() Demand {
	d := Demand{content: int64(len(c.Request) + len(c.Reply) + rowOverhead)}
	if c.State != Succeeded {
		d.queueBytes = d.content + sealOverhead
	}
	if !c.State.Ended() {
		d.backlog = 1
	}
	return d
}

func (c Call) insert(x *tx, k key) error {
	var id string
	if x.query(`SELECT id FROM calls WHERE uid = $1 AND id = $2`, x.tenant.UID, c.ID).one(&id) {
		return nil
	}
	if most := int64(x.tenant.Limits.MaxBacklog); most > 0 && x.backlog >= most && !c.State.Ended() {
		return overLimit("max-backlog", "the tenant has its limit of %d async calls waiting", most)
	}
	request, reply := k.seal(c.ID, c.Request), k.seal(c.ID, c.Reply)
	size := len(request) + len(reply) + rowOverhead
	if err := x.checkQueueBytes(size); err != nil {
		if _, limited := errors.AsType[*LimitError](err); limited && c.State == Succeeded {
			return nil // It would have had to make room for the others.
		}
		return err
	}
	x.exec(`INSERT INTO calls (uid, id, function, state, accepted, due, ended, attempts, reason, size, reply, request)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`, x.tenant.UID, c.ID, c.Function, string(c.State),
		millis(c.Accepted), millis(c.Due), millis(c.Ended), c.Attempts, c.Reason, size, reply, request)
	*x.count(c.State)++
	x.callBytes += int64(size)
	if !c.State.Ended() {
		x.openLane(c.Function, c.Due)
	}
	return nil
}

func (e Entry) demand() Demand {
	size := int64(len(e.Key) + len(e.Value) + 2*sealOverhead + rowOverhead)
	return Demand{keys: 1, stateBytes: size, content: size}
}

// insert also writes an entry that has expired meanwhile, so that the sweep retires its version.
func (e Entry) insert(x *tx, k key) error {
	for removed := 1; removed > 0; { // An unfinished purge would hide the entry.
		removed = x.removePurged(e.Keyspace)
	}
	p := k.entryRef(e.Keyspace, e.Key)
	version := x.find(&p)
	if version == e.Version {
		return nil
	}
	if version != 0 {
		return fmt.Errorf("the key %.70q of the keyspace %s %w", e.Key, e.Keyspace, ErrOccupied)
	}
	limits := x.tenant.Limits.InEffect()
	if err := x.checkKeys(e.Keyspace, int64(limits.MaxStateKeys)); err != nil {
		return err
	}
	name := k.seal(p.digest, []byte(e.Key))
	value := k.seal(p.digest, append([]byte{}, e.Value...)) // nil would be stored as NULL
	size := int64(len(name) + len(value) + rowOverhead)
	if err := x.checkBytes("max-state-bytes", limits.MaxStateBytes, x.stateBytes, size); err != nil {
		return err
	}
	x.addKey(e.Keyspace)
	x.stateBytes += size
	x.exec(`INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		x.tenant.UID, e.Keyspace, p.digest, e.Version, millis(e.Expires), size, name, value)
	return nil
}

func (UsedVersions) demand() Demand { return Demand{content: rowOverhead} }

func (u UsedVersions) insert(x *tx, _ key) error {
	if u.Keyspace == "" {
		x.retired = max(x.retired, u.Highest)
		return nil
	}
	changed := x.exec(`UPDATE keyspaces SET retired = CASE WHEN retired > $3 THEN retired ELSE $3 END WHERE uid = $1 AND keyspace = $2`,
		x.tenant.UID, u.Keyspace, u.Highest)
	if changed == 0 {
		x.forgetEmptyKeyspaces()
		x.exec(`INSERT INTO keyspaces (uid, keyspace, keys, retired) VALUES ($1, $2, 0, $3)`,
			x.tenant.UID, u.Keyspace, max(x.retired, u.Highest))
	}
	return nil
}

// demand allows for the Base64 in which a payload is stored.
func (e Event) demand() Demand {
	size := int64(len(e.Payload)*4/3 + len(e.Type) + sealOverhead + 2*rowOverhead)
	return Demand{queueBytes: size, content: size}
}

func (e Event) insert(x *tx, k key) error {
	var published int64
	const query = `SELECT published FROM events WHERE uid = $1 AND topic = $2 AND seq = $3`
	found := x.query(query, x.tenant.UID, e.Topic, e.Seq).one(&published)
	if found && published == millis(e.At) {
		return nil
	} else if found {
		return fmt.Errorf("event %d of the topic %s %w", e.Seq, e.Topic, ErrOccupied)
	}
	content := k.sealEvent(e)
	if e.Damaged {
		content = []byte{} // so that it is still no message
	}
	size := len(content) + 2*rowOverhead
	if err := x.checkQueueBytes(size); err != nil {
		return err
	}
	x.raiseHead(e.Topic, e.Seq)
	x.exec(`INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6)`, x.tenant.UID, e.Topic, e.Seq, millis(e.At), size, content)
	x.events++
	x.callBytes += int64(size)
	return nil
}

// raiseHead has a topic number its next event after seq.
func (x *tx) raiseHead(topic string, seq int64) {
	x.exec(`INSERT INTO topics VALUES ($1, $2, $3) ON CONFLICT (uid, topic)
		DO UPDATE SET head = CASE WHEN topics.head > excluded.head THEN topics.head ELSE excluded.head END`, x.tenant.UID, topic, seq)
}

func (Position) demand() Demand { return Demand{content: rowOverhead} }

func (p Position) insert(x *tx, _ key) error {
	if head := max(p.Head, p.Passed); head > 0 {
		x.raiseHead(p.Topic, head)
	}
	x.exec(`INSERT INTO cursors VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, x.tenant.UID, p.Topic, p.Reader, p.Passed)
	return nil
}

// demand counts for no limit, since the oldest lines make room.
func (b LogBlock) demand() Demand { return Demand{content: int64(len(b.Content) + rowOverhead)} }

func (b LogBlock) insert(x *tx, k key) error {
	var size int64
	if !x.query(`SELECT size FROM logs WHERE uid = $1 AND stream = $2 AND began = $3`, x.tenant.UID, b.Stream, b.Began).one(&size) {
		x.addLogs(k.sealBlock(b))
	}
	return nil
}
