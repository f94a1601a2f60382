// Package rabbitmq consumes a queue, and publishes to queues through the default exchange.
package rabbitmq

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

const (
	// A quorum queue counts each time that a message comes back to it, tried or not, and by default
	// drops the message after 20. One that has come back renewAfter times is published anew.
	deliveryCount = "x-delivery-count"
	renewAfter    = 10

	handshakeTimeout = 15 * time.Second
)

// Kind describes RabbitMQ.
func Kind() broker.Kind {
	keys := []string{"host", "username", "password", "queueName", "queueLength", "mode", "value", "protocol"}
	return broker.Kind{Open: open, Keys: append(keys, broker.TLSKeys()...), Concurrent: 10, HoldsUpPublishers: true}
}

type consumer struct {
	queue, contentType string
	conn               *amqp.Connection
	deliveries         <-chan amqp.Delivery
	out                *publisher
}

func open(ctx context.Context, c broker.Config) (broker.Broker, error) {
	const example = "amqp://USER:PASSWORD@rabbitmq.example.com:5672/VHOST"
	host, err := c.Settings.Require(example, "host")
	secure, on, invalid := c.Settings.TLS()
	if err = errors.Join(err, invalid); err != nil {
		return nil, err
	}
	uri, err := amqp.ParseURI(host)
	if err != nil { // whose text may have the password
		return nil, condition.Errorf(condition.Invalid, "host cannot be read; write %s, with %%-escapes in the password", example)
	}
	if user := c.Settings.Get("username"); user != "" {
		uri.Username, uri.Password = user, c.Settings.Get("password")
	}
	if !on && uri.Scheme != "amqps" {
		secure = nil
	}
	// The URI is made anew, since its query can name files of this machine.
	plain := amqp.URI{Scheme: "amqp", Host: uri.Host, Port: uri.Port, Username: uri.Username, Password: uri.Password, Vhost: uri.Vhost}
	connect := func(ctx context.Context) (conn *amqp.Connection, socket net.Conn, err error) {
		dial := func(network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
			defer cancel()
			var failed error
			if socket, failed = c.Secure(secure)(ctx, network, address); failed != nil {
				return nil, failed
			}
			return socket, socket.SetDeadline(time.Now().Add(handshakeTimeout)) // the client clears it once it is in
		}
		conn, err = amqp.DialConfig(plain.String(), amqp.Config{Properties: amqp.Table{"connection_name": "tenon"}, Dial: dial})
		if err != nil && socket != nil {
			_ = socket.Close()
		}
		return conn, socket, err
	}
	r := &consumer{queue: c.Trigger.Spec.Topic, contentType: c.Trigger.Spec.ContentType, out: &publisher{connect: connect}}
	if r.conn, _, err = connect(ctx); err != nil {
		return nil, r.explain(err)
	}
	in, err := r.conn.Channel()
	if err == nil {
		err = in.Qos(c.Room, 0, false)
	}
	if err == nil {
		r.deliveries, err = in.Consume(r.queue, "", false, false, false, false, nil)
	}
	if err != nil {
		r.Close(ctx)
		return nil, r.explain(err)
	}
	return r, nil
}

func (r *consumer) explain(err error) error {
	switch refusal, _ := errors.AsType[*amqp.Error](err); {
	case refusal == nil:
	case refusal.Code == amqp.NotFound:
		return condition.Errorf(broker.TopicNotFound, "the broker has no queue %s; declare it", r.queue)
	case refusal.Code == amqp.AccessRefused:
		return condition.Errorf(broker.LoginRefused, "%s; check the user, the password and the virtual host", refusal.Reason)
	}
	return err
}

func (r *consumer) Receive(ctx context.Context) (broker.Message, error) {
	for {
		select {
		case d, open := <-r.deliveries:
			if !open {
				return broker.Message{}, errors.New("the broker has ended the subscription")
			}
			if !r.renew(ctx, d) {
				return messageOf(d), ctx.Err()
			}
			if err := d.Ack(false); err != nil {
				return broker.Message{}, err
			}
		case <-ctx.Done():
			return broker.Message{}, ctx.Err()
		}
	}
}

func messageOf(d amqp.Delivery) broker.Message {
	m := broker.Message{ID: d.MessageId, Body: d.Body, Header: http.Header{}, Ack: func(context.Context) error { return d.Ack(false) }}
	for name, value := range d.Headers {
		if text, ok := value.(string); ok {
			m.Header[name] = []string{text}
		}
	}
	return m
}

// renew puts a copy of a message at the end of its queue if the queue may soon drop it, and reports whether it did.
func (r *consumer) renew(ctx context.Context, d amqp.Delivery) bool {
	if returns, _ := d.Headers[deliveryCount].(int64); !d.Redelivered || returns < renewAfter {
		return false
	}
	delete(d.Headers, deliveryCount)
	return r.out.publish(ctx, r.queue, amqp.Publishing{ // without UserId, which the broker takes only from that user
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, AppId: d.AppId, Body: d.Body,
	}) == nil
}

func (r *consumer) Publish(ctx context.Context, topic string, m broker.Message) error {
	return r.out.publish(ctx, topic, amqp.Publishing{Body: m.Body, ContentType: r.contentType, DeliveryMode: amqp.Persistent})
}

func (r *consumer) Lag(context.Context) (int64, error) {
	channel, err := r.conn.Channel()
	if err != nil {
		return 0, err
	}
	defer channel.Close()
	queue, err := channel.QueueDeclarePassive(r.queue, false, false, false, false, nil)
	return int64(queue.Messages), r.explain(err)
}

// Close has the broker put back what is not acknowledged.
func (r *consumer) Close(context.Context) {
	_ = r.conn.Close()
	r.out.close()
}
