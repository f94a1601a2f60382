// Package kafka consumes a topic as a member of a consumer group, in order within each partition.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

// Kind describes Kafka.
func Kind() broker.Kind {
	keys := []string{
		"bootstrapServers", "brokerList", "consumerGroup", "offsetResetPolicy", "sasl", "username", "password", "topic",
		"lagThreshold",
	}
	return broker.Kind{Open: open, Keys: append(keys, broker.TLSKeys()...), Concurrent: 16}
}

type consumer struct {
	topic, group string
	client       *kgo.Client
	partitions   *partitions
	polling      *work.Group
	// beginnings are where to read the partitions that have no commit, if that could not be committed at once.
	beginnings map[int32]kadm.Offset
}

func open(ctx context.Context, c broker.Config) (broker.Broker, error) {
	opts, err := clientOptions(c)
	group, missing := c.Settings.Require("orders", "consumerGroup")
	policy := c.Settings.Get("offsetResetPolicy")
	if policy != "" && policy != "latest" && policy != "earliest" {
		missing = condition.Errorf(condition.Invalid, "offsetResetPolicy is %.20q; set it to latest or earliest", policy)
	}
	if err = errors.Join(err, missing); err != nil {
		return nil, err
	}
	k := &consumer{topic: c.Trigger.Spec.Topic, group: group, polling: work.NewGroup(context.Background())}
	if err := k.begin(ctx, c, opts, policy == "earliest"); err != nil {
		return nil, explain(err, c)
	}
	k.partitions = newPartitions(k.topic, c.Notice)
	k.client, err = kgo.NewClient(append(opts,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(k.topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.AllowAutoTopicCreation(),
		kgo.WithContext(k.marking(context.Background())), kgo.AdjustFetchOffsetsFn(k.beginAssigned),
		kgo.KeepControlRecords(), // so that the commit can pass the end of a transaction
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(10*time.Second), // for so long, a process that has died keeps its partitions
		// Joining must end before Open is given up, or each attempt would leave a member for the next to wait for.
		kgo.RebalanceTimeout(10*time.Second),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.FetchMaxBytes(4<<20), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(), kgo.RecordRetries(2),
		kgo.OnPartitionsAssigned(k.partitions.assigned), kgo.OnPartitionsRevoked(k.partitions.revoked),
		kgo.OnPartitionsLost(k.partitions.lost),
	)...)
	if err != nil {
		return nil, err
	}
	k.polling.Go(func(ctx context.Context) { k.partitions.poll(ctx, k.client) })
	if err := k.partitions.awaitGroup(ctx); err != nil {
		k.Close(ctx)
		return nil, explain(err, c)
	}
	return k, nil
}

func clientOptions(c broker.Config) ([]kgo.Opt, error) {
	servers, err := c.Settings.Require("kafka.example.com:9092", "bootstrapServers", "brokerList")
	secure, on, invalid := c.Settings.TLS()
	if !on {
		secure = nil
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(strings.Fields(strings.ReplaceAll(servers, ",", " "))...), kgo.Dialer(c.Secure(secure)),
		kgo.ClientID("tenon"), kgo.RequestRetries(2),
	}
	user, password := c.Settings.Get("username"), c.Settings.Get("password")
	switch mechanism := c.Settings.Get("sasl"); mechanism {
	case "", "none":
	case "plaintext":
		opts = append(opts, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "scram_sha256":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "scram_sha512":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	default:
		err = condition.Errorf(condition.Invalid, "sasl is %.20q; set it to plaintext, scram_sha256 or scram_sha512", mechanism)
	}
	return opts, errors.Join(err, invalid)
}

func explain(err error, c broker.Config) error {
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return condition.Errorf(broker.TopicNotFound, "the broker has no topic %s; create it", c.Trigger.Spec.Topic)
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism),
		errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.GroupAuthorizationFailed):
		return condition.Errorf(broker.LoginRefused, "%v Check sasl, username and password, and the user's rights", err)
	case hungUp || errors.Is(err, io.EOF):
		return condition.Errorf(broker.LoginRefused,
			"the broker hung up, as one does after a wrong login or without TLS; check sasl, username, password and tls")
	}
	return err
}

func (k *consumer) Receive(ctx context.Context) (broker.Message, error) {
	record, err := k.partitions.next(ctx, k.client)
	for err == nil && record.Attrs.IsControl() {
		k.finish(record)
		record, err = k.partitions.next(ctx, k.client)
	}
	if err != nil {
		return broker.Message{}, err
	}
	m := broker.Message{Body: record.Value, Header: http.Header{}, Ack: func(context.Context) error {
		k.finish(record)
		return nil
	}}
	m.ID = fmt.Sprint(record.Partition, " ", record.Offset, " ", record.Timestamp.UnixMilli()) // a topic that is made anew has the offsets again
	for _, h := range record.Headers {
		m.Header[h.Key] = append(m.Header[h.Key], string(h.Value))
	}
	return m, nil
}

func (k *consumer) finish(record *kgo.Record) {
	k.client.MarkCommitRecords(record)
	k.partitions.done(record)
}

func (k *consumer) Publish(ctx context.Context, topic string, m broker.Message) error {
	record := &kgo.Record{Topic: topic, Value: m.Body}
	for name, values := range m.Header {
		for _, value := range values {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	// ProduceSync would wait past ctx for a record that has been sent.
	result := make(chan error, 1)
	k.client.Produce(ctx, record, func(_ *kgo.Record, err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *consumer) Close(ctx context.Context) {
	k.polling.End()
	k.client.AllowRebalance()
	_ = k.client.CommitMarkedOffsets(k.marking(ctx)) // or else those messages come again
	_ = k.client.LeaveGroupContext(ctx)              // or else the session times out
	k.client.Close()
}
