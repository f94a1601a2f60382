package queue

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// Nothing here is looked up or dialled.
func TestABrokerIsAllowedByItsName(t *testing.T) {
	rules, err := egress.Parse("*.kafka.test:9092")
	if err != nil {
		t.Fatal(err)
	}
	d := &dialer{rules: &rules}
	for _, c := range []struct {
		host, address string
		allowed       bool
	}{
		{"b1.kafka.test", "203.0.113.1:9092", true},
		{"b1.kafka.test", "203.0.113.1:22", false},
		{"b1.kafka.test", "10.1.2.3:9092", false},
		{"b1.kafka.test", "127.0.0.1:9092", false},
		{"203.0.113.1", "203.0.113.1:9092", false},
	} {
		if err := d.check(c.host, c.address); (err == nil) != c.allowed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	if _, err := d.connect(t.Context(), "other.test:9092"); err == nil || !strings.Contains(err.Error(), "and not other.test:9092") {
		t.Errorf("another name gives %v, want a refusal", err)
	}
}
