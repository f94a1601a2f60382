package invoke

// A Kind says what a request to the internal listener is for. It begins the URL, which is signed,
// so no header that is passed on from a caller can change it. A router refuses a kind that it does not know.
type Kind string

const (
	// KindCall is a call like any caller's.
	KindCall Kind = "call"
	// KindLoad has an instance load the function, and does not call it. It is answered with the headers below.
	KindLoad Kind = "load"
	// KindTrial is a call that a release makes to try its code. It is not billed.
	KindTrial Kind = "trial"
	// KindRun delivers a run of a workflow. Only such a call has HeaderRun, and its sender keeps its time limits.
	KindRun Kind = "run"
)

// HeaderRun tells a function that a call is a KindRun.
const HeaderRun = "X-Fission-Run"

// The headers of the answer to a KindLoad. Its status is a 2xx if the runtime is sure of the style, be it none.
const (
	// HeaderStyle asks one of Tenon's runtimes for the style of its code, and has the answer.
	HeaderStyle = "X-Fission-Style"
	// HeaderFreeTrial is "true" unless the instance has had all the trials that are free.
	HeaderFreeTrial = "X-Tenon-Free-Trial"
	// HeaderLogin is "true" if the router asks every outside caller for a login or a key.
	HeaderLogin = "X-Tenon-Login"
)
