package queue

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

func TestOnlyTheSameMessageHasTheSameID(t *testing.T) {
	first := broker.Message{ID: "7", Body: []byte("a")}
	id := messageID("orders", first)
	if again := messageID("orders", first); again != id {
		t.Errorf("delivered again, %s has become %s", id, again)
	}
	unnamed := broker.Message{Body: first.Body}
	seen := map[string]bool{id: true}
	for _, other := range []string{
		messageID("refunds", first), messageID("orders", broker.Message{ID: "8", Body: first.Body}),
		messageID("orders", broker.Message{ID: "7"}), messageID("orders", unnamed), messageID("orders", unnamed),
	} {
		if seen[other] {
			t.Errorf("two messages have %s", other)
		}
		seen[other] = true
	}
}
