// Package remote carries what routers and the executor say to each other when
// they are different processes.
//
// Each router keeps one Connect stream open to the leader, over mutual TLS.
// Nothing is acknowledged: on every new stream both sides say everything again.
// A router that ends its side of the stream has said its last word.
package remote

import (
	"encoding/json"
	"math"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/tenon-faas/tenon/internal/lease"
)

const (
	linkProcedure   = "/tenon.lease.v1.Leader/Link"
	answerProcedure = "/tenon.lease.v1.Leader/Answer"

	maxMessageBytes = 64 << 20

	// A connection that is quiet for pingAfter gets a ping, and is closed if no
	// reply comes within pingTimeout.
	pingAfter   = 2 * time.Second
	pingTimeout = 6 * time.Second
)

// fromRouter is a message to the leader. The first on a stream has only Holder.
type fromRouter struct {
	Holder lease.Holder  `json:"holder,omitzero"`
	Usages []lease.Usage `json:"usages,omitempty"`
}

// fromLeader is a message to a router. The first on a stream is empty.
type fromLeader struct {
	Grants   []lease.Grant `json:"grants,omitempty"`
	Question *question     `json:"question,omitempty"`
}

type question struct {
	ID    string          `json:"id"`
	Topic string          `json:"topic"`
	Body  json.RawMessage `json:"body"`
}

// An answer goes in a call of its own, so that a long one holds up no lease.
type answer struct {
	ID    string          `json:"id"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error string          `json:"error,omitempty"`
}

// jsonCodec lets Connect carry plain Go types. Unknown fields are skipped, so
// two versions can talk during an upgrade.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func wireOptions() connect.Option {
	return connect.WithOptions(
		connect.WithCodec(jsonCodec{}),
		connect.WithReadMaxBytes(maxMessageBytes),
		connect.WithCompressMinBytes(math.MaxInt), // a cold start waits for these messages
	)
}

func heartbeats() *http.HTTP2Config {
	return &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout, WriteByteTimeout: pingTimeout}
}
