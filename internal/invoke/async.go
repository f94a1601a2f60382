package invoke

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/wire"
)

// The headers of async calls, and of calls between functions.
const (
	// HeaderMode, set to async, asks for a call to be stored and delivered later.
	HeaderMode = wire.HeaderInvokeMode
	// HeaderDedupKey drops an async call while another with the same key waits or runs.
	HeaderDedupKey = "X-Fission-Dedup-Key"
	// HeaderNotBefore asks for an async call that waits until a time.
	HeaderNotBefore = wire.HeaderNotBefore
	// HeaderID names an async call, to its caller and to the function.
	HeaderID = wire.HeaderInvocationID
	// HeaderRequestID names a call in its reply and in the logs, through all its attempts.
	HeaderRequestID = "X-Fission-Request-Id"
	// HeaderDepth counts the calls between functions that led to this one.
	HeaderDepth = "X-Tenon-Depth"
)

// An Async is a call that is to be stored, and delivered later.
type Async struct {
	Call

	// VersionUID is that of the version in the Key, if it names one.
	VersionUID types.UID
	// Outside says that it came through the public listener.
	Outside bool
	// Dedup, if set, drops it while another to the function with the same waits or runs.
	Dedup string
	// Delay, if set, puts off its first attempt.
	Delay wire.Delay
	// ID, if set, is 32 hexadecimal digits by which accepting it twice stores it once.
	ID string
}

// A Failed is a call that is given up.
type Failed struct {
	Call

	Attempts int
	Reason   string
	// Status and Reply are those of the last attempt. Status is 0 if none came.
	Status int
	Reply  []byte
	// ReplyTopic, if set, is the built-in topic that gets the reply should the call succeed later.
	ReplyTopic string
}

// A Caller is an instance that uses its TENON_URL.
type Caller struct {
	Namespace string
	Function  string // as the catalog knows it
	Instance  string // its ID, or its pod's UID
	// Base is the path of its TENON_URL.
	Base string
}
