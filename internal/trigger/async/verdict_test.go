package async

import (
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store"
)

func TestWhatFollowsAnAttempt(t *testing.T) {
	now := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	policy := policyOf(v1.Invocation{Retry: v1.RetryPolicy{MaxAttempts: 20, Jitter: new(false)}})
	status := func(code int) outcome { return outcome{reply: storedReply{Status: code}} }
	after := func(header string) outcome { return outcome{reply: storedReply{Status: 503}, retryAfter: header} }
	type verdict struct {
		state    store.State
		reason   string
		attempts int
		pause    time.Duration
	}
	for name, c := range map[string]struct {
		attempt int
		age     time.Duration
		out     outcome
		want    verdict
	}{
		"success":                  {20, 7 * time.Hour, status(204), verdict{store.Succeeded, "", 20, 0}},
		"a refusal":                {1, 0, status(404), verdict{store.Failed, reasonRefused, 1, 0}},
		"the function's 408":       {1, 0, status(408), verdict{store.Queued, "", 1, time.Second}},
		"the function's 429":       {2, 0, status(429), verdict{store.Queued, "", 2, 2 * time.Second}},
		"a redirect":               {3, 0, status(302), verdict{store.Queued, "", 3, 4 * time.Second}},
		"no reply":                 {19, 0, outcome{}, verdict{store.Queued, "", 19, 5 * time.Minute}},
		"the last attempt":         {20, 0, status(500), verdict{store.Failed, reasonExhausted, 20, 0}},
		"a pause past the age":     {4, 6*time.Hour - time.Second, status(500), verdict{store.Failed, reasonExpired, 4, 0}},
		"Retry-After in seconds":   {1, 0, after("600"), verdict{store.Queued, "", 1, 10 * time.Minute}},
		"Retry-After as a date":    {1, 0, after(now.Add(time.Hour).Format(http.TimeFormat)), verdict{store.Queued, "", 1, time.Hour}},
		"Retry-After of no time":   {2, 0, after("0"), verdict{store.Queued, "", 2, 2 * time.Second}},
		"Retry-After of nonsense":  {1, 0, after("-soon"), verdict{store.Queued, "", 1, time.Second}},
		"Retry-After of centuries": {1, 0, after("99999999999999999999"), verdict{store.Failed, reasonExpired, 1, 0}},
		"a limit at the last": {20, 0, outcome{reply: storedReply{Status: 429}, postponed: true},
			verdict{store.Queued, "", 19, postponement}},
		"a tenant that has left": {1, 0, outcome{reply: storedReply{Status: 404}, postponed: true},
			verdict{store.Queued, "", 0, postponement}},
		"a limit, for all of its age": {1, 6 * time.Hour, outcome{postponed: true}, verdict{store.Failed, reasonExpired, 0, 0}},
	} {
		call := (&Envelope{Policy: policy}).judge(store.Call{Attempts: c.attempt, Accepted: now.Add(-c.age), Due: now}, c.out, now)
		if got := (verdict{call.State, call.Reason, call.Attempts, call.Due.Sub(now)}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestJitterStaysWithinThePause(t *testing.T) {
	policy := policyOf(v1.Invocation{Retry: v1.RetryPolicy{BackoffCap: &metav1.Duration{Duration: 100 * time.Millisecond}}})
	seen := map[time.Duration]bool{}
	for n := 1; n <= 20; n++ {
		pause := policy.pause(n)
		seen[pause] = true
		if pause < 0 || pause > 100*time.Millisecond {
			t.Errorf("after attempt %d the pause is %v", n, pause)
		}
	}
	if len(seen) == 1 {
		t.Error("all pauses are the same")
	}
}

func TestWhichCallsGetNoAttempt(t *testing.T) {
	now := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	e := &Envelope{Policy: policyOf(v1.Invocation{})}
	for name, c := range map[string]struct {
		attempt      int
		age          time.Duration
		lacksVersion bool
		want         string
	}{
		"the last attempt":                  {3, 6 * time.Hour, false, ""},
		"the last attempt was not recorded": {4, 0, false, reasonLost},
		"too old":                           {1, 6*time.Hour + 1, false, reasonExpired},
		"a version that may be on its way":  {1, noticeTime - 1, true, ""},
		"a version that has been deleted":   {1, noticeTime, true, reasonVersionDeleted},
	} {
		call, dead := e.giveUp(store.Call{Attempts: c.attempt, Accepted: now.Add(-c.age)}, c.lacksVersion, now)
		if call.Reason != c.want || dead != (c.want != "") {
			t.Errorf("%s: got %q and %t, want %q", name, call.Reason, dead, c.want)
		}
		if dead && (call.State != store.Failed || call.Attempts != c.attempt-1) {
			t.Errorf("%s: it is %s after %d attempts", name, call.State, call.Attempts)
		}
	}
}

func TestOnlyAnOutsidersUnfinishedCallMayLoseItsReply(t *testing.T) {
	for _, c := range []struct {
		outside bool
		status  int
		want    bool
	}{{true, 500, true}, {true, 400, true}, {true, 200, false}, {false, 500, false}} {
		e := &Envelope{Outside: c.outside, Policy: policyOf(v1.Invocation{})}
		out := outcome{reply: storedReply{Status: c.status, Body: []byte("why")}}
		if call := e.afterAttempt(store.Call{Attempts: 1}, out, time.Time{}); (call.BriefReply != nil) != c.want {
			t.Errorf("%+v: the brief reply is %q", c, call.BriefReply)
		}
	}
}

func TestALongBaseRaisesTheDefaultCap(t *testing.T) {
	policy := policyOf(v1.Invocation{Retry: v1.RetryPolicy{BackoffBase: &metav1.Duration{Duration: time.Hour}, Jitter: new(false)}})
	if first, third := policy.pause(1), policy.pause(3); first != time.Hour || third != time.Hour {
		t.Errorf("the pauses are %v and %v", first, third)
	}
}
