// Package broker is the contract between the consumer loop and a message broker.
//
// An error that is a *condition.Problem has its own reason in the trigger's status.
// After any error but that of Publish the connection is closed, and a new one is made.
package broker

import (
	"context"
	"errors"
	"net"
	"net/http"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

// The reasons for not consuming that every broker can have.
const (
	Unreachable    = "BrokerUnreachable"
	LoginRefused   = "LoginRefused"
	BadCertificate = "BadCertificate"
	TopicNotFound  = "TopicNotFound"
)

// ErrLater is wrapped by an error of Publish that is no verdict on the message, which is then published again.
var ErrLater = errors.New("it cannot be taken now")

// A Kind is one messageQueueType.
type Kind struct {
	// Open connects, and returns once messages that are published will be received. ctx bounds that alone.
	Open func(ctx context.Context, c Config) (Broker, error)
	// Release, if set, removes what Open made at the broker for a trigger that has been deleted.
	Release func(ctx context.Context, c Config) error
	// HoldsUpPublishers says that a healthy broker may keep Publish waiting for any time. Publish must then heed its context.
	HoldsUpPublishers bool
	// Keys name the settings that this kind of broker knows.
	Keys []string
	// Concurrent is how many messages are handled at a time, unless the settings say.
	Concurrent int
}

// Config is what a connection is made from.
type Config struct {
	Trigger  *v1.MessageQueueTrigger
	Settings Settings
	// Tenant is the UID of the trigger's namespace.
	Tenant string
	// Sibling returns the tenant's trigger with a UID, or nil.
	Sibling func(uid string) *v1.MessageQueueTrigger
	// Notice tells the trigger's owner of something that does not stop it, such as messages that were skipped.
	Notice func(text string)
	// Room is the most messages that are received and not yet acknowledged.
	Room int
	// Dial must make every connection.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Broker is a connection that consumes one trigger's topic. Only Receive is never called twice at once.
// A method that cannot heed its context returns when the connections are closed under it.
type Broker interface {
	// Receive waits for a message that may be handled now, without getting ahead of one that must come first.
	Receive(ctx context.Context) (Message, error)
	// Publish returns once the broker has the message safely.
	Publish(ctx context.Context, topic string, m Message) error
	// Lag counts the messages that wait. It fails if the broker does not answer.
	Lag(ctx context.Context) (int64, error)
	// Close gives back what has not been acknowledged.
	Close(ctx context.Context)
}

// A Message is a body and its headers, whose names need not be canonical or valid.
type Message struct {
	Body   []byte
	Header http.Header
	// ID is the same each time that it is received, and no other message of the topic has it. It is empty if the broker has none.
	ID string
	// Depth counts the calls between functions that led to it, where the broker can be trusted with that.
	Depth int
	// Unreadable says that it is known to be damaged.
	Unreadable bool
	// Ack, of one that was received, keeps it from being delivered again.
	Ack func(ctx context.Context) error
}
