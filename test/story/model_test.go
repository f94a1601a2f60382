package story_test

import (
	"encoding/json"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// The functions that a tenant may have. The site is an app, the stall is a program, and the first two are plain handlers.
const orders, billing, site, stall = "orders", "billing", "site", "stall"

const stallCommand = "node stall.js"

// pages is the name of a tenant's static site.
const pages = "pages"

// A tenant is one namespace, and all that Tenon has acknowledged for it.
type tenant struct {
	*story
	*platform.Tenant

	uid string
	// movedFrom has the UIDs of the namespaces that it was exported from.
	movedFrom []string

	enabled bool
	witness *witness
	// reportTo is the witness's URL.
	reportTo string

	// objects has those that must exist, by "Kind/name", apart from versions and their Packages.
	// The value is the object as it was first seen after its last change, or "" until then.
	objects   map[string]string
	functions map[string]*function
	// history has each release as it ended, by "function/id".
	history map[string]wire.Release
	// releasing names the function whose release the story has begun and not finished, if there is one.
	releasing string

	pages staticSite
	diary diaryVolume
	// commands has the code that each release command or one-off command ran with, by its job.
	commands map[string]string

	workplace workplace
	// credential is what the partner must get from its code, or "".
	credential string

	secret string
	// keys has each token that was ever made, by name. A key works while its object exists.
	keys map[string]string

	state map[stateKey]string
	// versions has every version that a key has been seen with, and the value that it had then.
	versions map[stateKey]map[int64]string

	calls    []*call
	messages []*message
	// shipments are the runs of its workflow, oldest first.
	shipments []*shipment
	// audited has the resources of some changes that the audit trail must have, oldest first.
	audited []string
	// refused counts the calls that met a limit, by function.
	refused map[string]int64
}

type function struct {
	name string
	// contents has what each version answers with, by version. Retention deletes some.
	contents map[string]content
	// newestRelease is the id of its last release, whatever became of that.
	newestRelease string
	// made has the versions, oldest first.
	made           []string
	live, previous string
	// aliased is the version that its alias leads to, if it has one.
	aliased string
}

// A content is the word in a version's code, and the value of its variable RELEASE.
type content struct{ code, variable string }

type stateKey struct{ keyspace, key string }

// A call is an async one.
type call struct {
	id, job string
	// function is the one that accepted it, which may have been deleted since.
	function *function
	// version is set if it came through an alias.
	version string
	state   store.State
	// redrivenAfter counts its runs before it was last redriven.
	redrivenAfter int
}

// A message was published to the topic that has its function's name.
type message struct {
	job, topic string
	// due is false while its function is missing, and for good if its trigger was deleted meanwhile.
	due, abandoned bool
	// release is the one that it waited for, if it did.
	release string
}

// An order is the body of a call or a message.
type order struct {
	Job string `json:"job"`
	// The function writes Value to Key, if there is one.
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
	// Later is a job for the site to do after its reply. It then writes "done" to the key of that name.
	Later string `json:"later,omitempty"`
}

func (o order) to(path string) platform.Request {
	body, _ := json.Marshal(o) // strings always encode
	return platform.Request{Method: http.MethodPost, Path: path, Body: string(body), Header: http.Header{"Content-Type": {"application/json"}}}
}

// newTenant enables a namespace that has just been made.
func (s *story) newTenant(namespace *platform.Tenant) *tenant {
	n := &tenant{
		story: s, Tenant: namespace, enabled: true, witness: newWitness(),
		objects: map[string]string{}, functions: map[string]*function{}, keys: map[string]string{}, history: map[string]wire.Release{},
		state: map[stateKey]string{}, versions: map[stateKey]map[int64]string{}, refused: map[string]int64{},
		commands: map[string]string{},
	}
	path := "/" + s.unique("witness")
	s.witnesses.Handle(path, n.witness)
	n.reportTo = s.witnessURL + path

	n.readUID()
	n.allowPartner()
	n.Onboard()
	n.setSecret("create")
	return n
}

func (n *tenant) readUID() {
	var ns corev1.Namespace
	n.Read(&ns, n.Name)
	n.uid = string(ns.UID)
}

// run runs a command of tenon's in the namespace.
func (n *tenant) run(command string) platform.Result {
	n.t.Helper()
	n.t.Log("tenon", command)
	return n.CLI(strings.Fields(command)...)
}

// api returns the path of something of the tenant's in the admin API.
func (n *tenant) api(path string) string { return "/api/tenants/" + n.Name + path }

// wrote records that objects have been made or changed.
func (n *tenant) wrote(objects ...string) {
	for _, object := range objects {
		n.objects[object] = ""
	}
}

func (n *tenant) has(object string) bool {
	_, ok := n.objects[object]
	return ok
}

func aliasOf(function string) string { return function + "-stable" }
