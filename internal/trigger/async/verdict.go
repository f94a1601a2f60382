package async

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/store"
)

// Why a call has become a dead letter.
const (
	reasonRefused    = "http_4xx"
	reasonExhausted  = "retries exhausted"
	reasonExpired    = "expired"
	reasonLost       = "retries exhausted (lease expired)"
	reasonUnreadable = "undecodable_envelope"
	// reasonVersionDeleted is also given if the version has gone together with its function.
	reasonVersionDeleted = "version deleted"
	// reasonReplyTooLarge is given to a redriven message whose reply no topic takes. A queue's consumer says the same.
	reasonReplyTooLarge = "the reply has more than 1048576 bytes"
)

// postponement is how long a call waits after a failure for which its function is not to blame.
const postponement = time.Second

// An outcome is how an attempt ended.
type outcome struct {
	reply      storedReply // with its body up to the Envelope's replyLimit
	retryAfter string      // the header
	// postponed says that the attempt does not count: the function has not had the call, or Tenon has cut it off.
	postponed bool
}

// expired counts a call's age from its acceptance or its redrive, or from the end of its delay if that is later.
func (e *Envelope) expired(c store.Call, at time.Time) bool {
	age := min(at.Sub(c.Accepted), at.Sub(e.NotBefore))
	return age > e.Policy.MaxAge.Duration
}

// unattempted returns a claimed call as a dead letter that has not had the attempt which its claim counted.
func unattempted(c store.Call, reason string) store.Call {
	c.State, c.Reason, c.Attempts = store.Failed, reason, c.Attempts-1
	return c
}

// giveUp returns a claimed call as a dead letter, and true, if the call must have no further attempt.
func (e *Envelope) giveUp(c store.Call, lacksVersion bool, now time.Time) (store.Call, bool) {
	switch {
	case c.Attempts > e.Policy.MaxAttempts: // The router that made the last attempt never recorded it.
		return unattempted(c, reasonLost), true
	case e.expired(c, now):
		return unattempted(c, reasonExpired), true
	case lacksVersion && now.Sub(c.Accepted) >= noticeTime:
		return withoutVersion(c, e), true
	}
	return c, false
}

// afterAttempt returns a claimed call as it is stored after an attempt.
func (e *Envelope) afterAttempt(c store.Call, out outcome, now time.Time) store.Call {
	c = e.judge(c, out, now)
	if c.State == store.Succeeded && e.ReplyTopic != "" && out.reply.Truncated {
		c.State, c.Reason = store.Failed, reasonReplyTooLarge
	}
	// The store drops results when it needs room, but never these calls. So an outsider's may lose the body of its reply.
	if e.Outside && c.State != store.Succeeded {
		c.BriefReply = briefOf(c.Reply)
	}
	return c
}

// judge decides by the policy whether a call has succeeded, is tried again, or is a dead letter.
func (e *Envelope) judge(c store.Call, out outcome, now time.Time) store.Call {
	pause := postponement
	if out.postponed {
		c.Attempts--
	} else {
		c.Reply = encode(out.reply.excerpt())
		pause = max(e.Policy.pause(c.Attempts), askedPause(out.retryAfter, now))
	}
	switch status := out.reply.Status; {
	case !out.postponed && status/100 == 2:
		c.State = store.Succeeded
	case !out.postponed && status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		c.State, c.Reason = store.Failed, reasonRefused
	case c.Attempts >= e.Policy.MaxAttempts:
		c.State, c.Reason = store.Failed, reasonExhausted
	case e.expired(c, now.Add(pause)):
		c.State, c.Reason = store.Failed, reasonExpired
		if c.Reply == nil && status != 0 { // it has never had an attempt, so say what it was waiting for
			c.Reply = encode(out.reply.excerpt())
		}
	default:
		c.State, c.Due = store.Queued, now.Add(pause)
	}
	return c
}

// pause returns the time between attempt n and the next.
func (p Policy) pause(n int) time.Duration {
	pause := min(backoff.Delay(p.BackoffBase.Duration, p.BackoffCap.Duration, n-1), p.BackoffCap.Duration)
	if p.Jitter && pause > 0 {
		return rand.N(pause)
	}
	return pause
}

// askedPause reads a Retry-After header, which has seconds or a date.
func askedPause(header string, now time.Time) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return at.Sub(now)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // 0 for anything else, and the most for too many
	return time.Duration(seconds) * time.Second
}
