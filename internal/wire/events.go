package wire

import "time"

// The headers by which a POST is made safe to repeat.
const (
	// HeaderIdempotencyKey names a request, so that a repeat of it gets the first answer and changes nothing.
	HeaderIdempotencyKey = "Idempotency-Key"
	// HeaderReplayed is "true" in an answer that was kept from an earlier request.
	HeaderReplayed = "Idempotent-Replayed"
)

// The types of the events that are sent as webhooks.
const (
	EventReleaseEnded = "release.ended"
	EventCallDead     = "call.dead"
	EventRunFailed    = "run.failed"
	EventQuotaMet     = "quota.met"
	EventTenantFailed = "tenant.failed"
)

// A Webhook is the body that tells of an event.
type Webhook[T any] struct {
	Type      string    `json:"type" enum:"release.ended,call.dead,run.failed,quota.met,tenant.failed"`
	Timestamp time.Time `json:"timestamp" doc:"When it happened, which may be long before it is delivered"`
	Tenant    string    `json:"tenant"`
	TenantUID string    `json:"tenantUid" doc:"Tells the tenant from any other that has had its name"`
	Data      T         `json:"data"`
}

// ReleaseEnded is the data of release.ended. It has neither cause nor log, in which code may have printed a secret.
type ReleaseEnded struct {
	ID       string       `json:"id" doc:"Read the release by this, for its cause and its log"`
	Function string       `json:"function"`
	State    ReleaseState `json:"state" enum:"live,failed,cancelled"`
	Rollback bool         `json:"rollback,omitempty"`
	Version  string       `json:"version,omitempty"`
	URL      string       `json:"url,omitempty"`
}

// CallDead is the data of call.dead.
type CallDead struct {
	ID       string `json:"id" doc:"Read, redrive or purge the dead letter by this"`
	Function string `json:"function"`
	Attempts int    `json:"attempts"`
}

// QuotaMet is the data of quota.met.
type QuotaMet struct {
	Quota string `json:"quota" example:"max-monthly-calls"`
	Limit int64  `json:"limit"`
	Month string `json:"month" example:"2027-01" doc:"In UTC"`
}

// TenantFailed is the data of tenant.failed.
type TenantFailed struct {
	Cause string `json:"cause" doc:"Why the tenant could not join or leave"`
}

// An AuditEntry records one request for a change, whether or not that succeeded.
type AuditEntry struct {
	Time      time.Time `json:"time"`
	Tenant    string    `json:"tenant,omitempty" doc:"Absent if it concerns no tenant, or a deleted one whose name is no longer kept"`
	TenantUID string    `json:"tenantUid,omitempty"`
	Key       string    `json:"key,omitempty" doc:"The name of the key. Absent for a token that is no key, such as the administrator's"`
	Admin     bool      `json:"admin,omitempty" doc:"Whether the key or token was an administrator's"`
	API       string    `json:"api" enum:"admin,kubernetes"`
	Verb      string    `json:"verb" example:"PUT" doc:"The HTTP method, or the Kubernetes API's verb"`
	Resource  string    `json:"resource,omitempty" example:"secrets/stripe" doc:"What was changed. Absent for the tenant itself"`
	Status    int       `json:"status" doc:"The HTTP status of the answer"`
}
