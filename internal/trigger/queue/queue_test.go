package queue

import (
	"errors"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

func TestWhichAddressesABrokerMayHave(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.9")}
	for text, want := range map[string]bool{
		"public 203.0.113.1:9092": true, "public 203.0.113.9:9092": false,
		"public 10.0.0.1:9092": false, "public 169.254.169.254:80": false,
		"public [::ffff:127.0.0.1]:80": false, "0.0.0.0/0 127.0.0.1:80": false, "0.0.0.0/0 127.0.0.2:80": false,
		"0.0.0.0/0 0.0.0.0:80": false, "::/0 [::1]:80": false,
		"host:6379 127.0.0.1:6379": true, "host:6379 127.0.0.1:6380": false,
		"10.0.0.0/8:9092 10.0.0.1:9092": true, "none 203.0.113.1:9092": false,
	} {
		rule, address, _ := strings.Cut(text, " ")
		if rules, err := egress.Parse(rule); err != nil || rules.AllowsNamed("", netip.MustParseAddrPort(address), own) != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}

func TestAMessagesHeadersStayText(t *testing.T) {
	trigger := &v1.MessageQueueTrigger{Spec: v1.MessageQueueTriggerSpec{Topic: "a\nb", ContentType: "text/plain"}}
	m := broker.Message{Header: http.Header{
		"content-type": {"text/csv"}, "x_tenon_key": {"forged"}, "X-Fission-Invoke-Mode": {"async"}, "Transfer-Encoding": {"chunked"},
		"no name": {"1"}, "Lines": {"a\r\nb: c"}, "Binary": {"\xff"}, "Long": {strings.Repeat("x", maxHeaders)}, "Kept": {"1", "2"},
	}}
	want := http.Header{
		"Content-Type": {"text/csv"}, "Kept": {"1", "2"}, "Keda-Response-Topic": {""}, "Keda-Error-Topic": {""},
		"Keda-Source-Name": {""},
	}
	if got := keda.headers(trigger, m); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	if got := fissionKafka.headers(trigger, m).Get("Content-Type"); got != "text/plain" {
		t.Errorf("a record has set the type to %s", got)
	}
}

func TestAStatusHasNoPassword(t *testing.T) {
	s := &session{dialer: &dialer{}}
	if text := s.explain(errors.New(`parse "nats://shop:ses@me@nats:x": invalid port`)).Error(); strings.Contains(text, "ses") ||
		!strings.Contains(text, "invalid port") {
		t.Errorf("got %s", text)
	}
}
