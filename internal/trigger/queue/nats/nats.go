// Package nats consumes a subject through a durable pull consumer of JetStream.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

// Kind describes JetStream.
func Kind() broker.Kind {
	keys := []string{
		"natsServer", "consumer", "ackwait", "username", "password", "token", "creds", "stream", "account",
		"natsServerMonitoringEndpoint", "lagThreshold",
	}
	return broker.Kind{Open: open, Release: release, Keys: append(keys, broker.TLSKeys()...), Concurrent: 1}
}

type consumer struct {
	conn      *nats.Conn
	js        jetstream.JetStream
	durable   jetstream.Consumer
	messages  jetstream.MessagesContext
	reminding *work.Group
	held      sync.Map // of the jetstream.Msg that are not yet acknowledged
}

// dialer is a nats.CustomDialer.
type dialer func(network, address string) (net.Conn, error)

func (d dialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

func open(ctx context.Context, c broker.Config) (broker.Broker, error) {
	ackWait, err := time.ParseDuration(cmp.Or(c.Settings.Get("ackwait"), "30s"))
	if err != nil || ackWait < time.Second {
		return nil, condition.Errorf(condition.Invalid, "ackwait is %.20q; give a duration of 1s or more, such as 30s",
			c.Settings.Get("ackwait"))
	}
	n := &consumer{reminding: work.NewGroup(context.Background())}
	if n.conn, err = connect(ctx, c); err != nil {
		return nil, err
	}
	if err = n.subscribe(ctx, c, ackWait); err != nil {
		n.conn.Close()
		return nil, err
	}
	n.reminding.Go(func(ctx context.Context) {
		for backoff.Sleep(ctx, ackWait/3) {
			n.eachHeld(jetstream.Msg.InProgress)
		}
	})
	return n, nil
}

func connect(ctx context.Context, c broker.Config) (*nats.Conn, error) {
	url, err := c.Settings.Require("nats://nats.example.com:4222", "natsServer")
	secure, on, invalid := c.Settings.TLS()
	if err = errors.Join(err, invalid); err != nil {
		return nil, err
	}
	opts := []nats.Option{
		nats.Name("tenon"), nats.NoReconnect(), nats.SkipHostLookup(), nats.Timeout(10 * time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		nats.SetCustomDialer(dialer(func(network, address string) (net.Conn, error) { return c.Dial(ctx, network, address) })),
		nats.UserInfo(c.Settings.Get("username"), c.Settings.Get("password")), nats.Token(c.Settings.Get("token")),
	}
	if on {
		opts = append(opts, nats.Secure(secure))
	}
	if creds := []byte(c.Settings.Get("creds")); len(creds) > 0 {
		if _, err := nkeys.ParseDecoratedUserNKey(creds); err != nil {
			return nil, condition.Errorf(condition.Invalid, "creds has no user's seed; give the text of a .creds file")
		}
		opts = append(opts, nats.UserCredentialBytes(creds))
	}
	conn, err := nats.Connect(url, opts...)
	if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked) {
		return nil, condition.Errorf(broker.LoginRefused, "%v; check username and password, token or creds", err)
	}
	return conn, err
}

func (n *consumer) subscribe(ctx context.Context, c broker.Config, ackWait time.Duration) (err error) {
	if n.js, err = jetstream.New(n.conn); err != nil {
		return err
	}
	if n.durable, err = ensureDurable(ctx, n.js, c, ackWait); err != nil {
		return err
	}
	n.messages, err = n.durable.Messages(jetstream.PullMaxMessages(100))
	return err
}

func (n *consumer) eachHeld(apply func(jetstream.Msg) error) {
	for m := range n.held.Range {
		_ = apply(m.(jetstream.Msg)) // or else it comes again when ackwait has passed
	}
}

func (n *consumer) Receive(ctx context.Context) (broker.Message, error) {
	m, err := n.messages.Next(jetstream.NextContext(ctx))
	if err != nil {
		return broker.Message{}, err
	}
	n.held.Store(m, nil)
	var id string
	if about, err := m.Metadata(); err == nil {
		id = fmt.Sprint(about.Stream, " ", about.Sequence.Stream, " ", about.Timestamp.UnixNano())
	}
	return broker.Message{ID: id, Body: m.Data(), Header: http.Header(m.Headers()), Ack: func(context.Context) error {
		n.held.Delete(m)
		return m.Ack()
	}}, nil
}

func (n *consumer) Publish(ctx context.Context, topic string, m broker.Message) error {
	_, err := n.js.PublishMsg(ctx, &nats.Msg{Subject: topic, Data: m.Body, Header: nats.Header(m.Header)})
	return err
}

func (n *consumer) Lag(ctx context.Context) (int64, error) {
	info, err := n.js.Consumer(ctx, n.durable.CachedInfo().Stream, n.durable.CachedInfo().Name)
	if err != nil {
		return 0, err
	}
	return int64(info.CachedInfo().NumPending) + int64(info.CachedInfo().NumAckPending), nil
}

func (n *consumer) Close(ctx context.Context) {
	n.reminding.End()
	_ = n.conn.FlushWithContext(ctx) // the last acknowledgements let more messages come
	n.messages.Drain()
	for err := error(nil); err == nil; {
		_, err = n.Receive(ctx)
	}
	n.eachHeld(jetstream.Msg.Nak)
	_ = n.conn.FlushWithContext(ctx)
	n.conn.Close()
}
