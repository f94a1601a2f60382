package story_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenon-faas/tenon/test/internal/platform"
)

// A step is something that a user, an operator or bad luck does. It makes what it needs
// first, so any step can follow any other, and it records in the model what Tenon acknowledges.
type step struct {
	name string
	// times is how often it comes in one story.
	times int
	take  func(*tenant)
	// kinds are those of the objects that it makes.
	kinds []string
}

func allSteps() []step {
	return []step{
		{"deploy", 4, (*tenant).deploySome, []string{"Function", "FunctionVersion", "Package", "Environment", "HTTPTrigger"}},
		{"settings", 1, (*tenant).changeSettings, []string{"FunctionRelease"}},
		{"cancel", 1, (*tenant).cancelRelease, nil},
		{"broken-deploy", 2, (*tenant).deployBroken, nil},
		{"rollback", 1, (*tenant).rollBack, nil},
		{"alias", 2, (*tenant).moveAlias, []string{"FunctionAlias"}},
		{"canary", 1, (*tenant).runCanary, []string{"CanaryConfig", "Event"}},
		{"delete-function", 2, (*tenant).deleteFunction, nil},
		{"commands", 1, (*tenant).runCommands, nil},
		{"pages", 1, (*tenant).deployPages, nil},
		{"volume", 1, (*tenant).keepDiary, nil},
		{"sleep", 1, (*tenant).letDiarySleep, nil},
		{"exec", 1, (*tenant).execOnce, nil},
		{"sandbox", 2, (*tenant).openSandbox, nil},
		{"credential", 3, (*tenant).changeCredential, nil},
		{"secret", 1, (*tenant).changeSecret, []string{"Secret"}},
		{"config", 1, (*tenant).addConfig, []string{"ConfigMap"}},
		{"key", 2, (*tenant).changeKeys, []string{"TenantKey"}},
		{"state", 3, (*tenant).changeState, nil},
		{"async", 3, (*tenant).callAsync, nil},
		{"overflow", 1, (*tenant).overflowBacklog, nil},
		{"redrive", 1, (*tenant).redrive, nil},
		{"workflow", 3, (*tenant).startRuns, nil},
		{"messages", 3, (*tenant).publishMessages, []string{"MessageQueueTrigger"}},
		{"remake-trigger", 1, (*tenant).remakeTrigger, nil},
		{"timer", 1, (*tenant).runTimer, []string{"TimeTrigger"}},
		{"watch", 1, (*tenant).watchServices, []string{"KubernetesWatchTrigger", "Service"}},
		{"repeat", 1, (*tenant).repeatRequest, nil},
		{"audit", 1, (*tenant).makeAuditedChange, nil},
		{"rival", 1, (*tenant).meetRival, nil},
		{"disable", 1, (*tenant).disableAndEnable, []string{"FissionTenant"}},
		{"pause", 1, (*tenant).pauseAndResume, nil},
		{"stop", 1, (*tenant).stopAndStart, nil},
		{"kill", 1, (*tenant).killAndStart, nil},
		{"reload", 1, (*tenant).reload, nil},
		{"move", 1, (*tenant).moveAway, nil},
		{"restore", 1, (*tenant).backUpAndRestore, nil},
		{"remake-tenant", 1, (*tenant).deleteAndRemake, []string{"Namespace"}},
	}
}

// A story is one seed's steps, on a Tenon of its own.
type story struct {
	t      *testing.T
	p      *platform.Platform
	random *rand.Rand
	flags  []string // of every start
	// receiver is nil on a cluster.
	receiver *receiver
	// partner is nil on a cluster, and with no walls.
	partner *partner

	// The steps are the shop's. The neighbour is set up once, and must notice none of them.
	shop, neighbour *tenant
	// pastUsage is that of the shop's earlier namespaces, by "UID/function".
	pastUsage map[string]tally

	witnesses  *http.ServeMux
	witnessURL string
	serial     int
}

func newStory(t *testing.T, p *platform.Platform, seed uint64, flags []string, receiver *receiver) *story {
	s := &story{t: t, p: p, random: rand.New(rand.NewPCG(seed, 0)), flags: flags, receiver: receiver, witnesses: http.NewServeMux()}
	s.pastUsage = map[string]tally{}
	s.startPartner()
	s.witnessURL = p.Expose(p.ServeBeside(s.witnesses))
	s.shop, s.neighbour = s.newTenant(p.Namespace("shop")), s.newTenant(p.Namespace("neighbour"))
	return s
}

func (s *story) tell() {
	s.neighbour.moveAlias()
	s.neighbour.changeState()
	s.neighbour.openSandbox()
	s.neighbour.startRuns()
	s.check()
	for i, step := range s.plot() {
		s.t.Logf("step %d: %s", i+1, step.name)
		step.take(s.shop)
		s.check()
		s.shop.replaceSandbox()
		s.neighbour.replaceSandbox()
	}
	s.shop.approveAllRuns()
	s.neighbour.approveAllRuns()
	s.check()
}

// plot returns every step, as often as it comes, in the seed's order.
func (s *story) plot() (steps []step) {
	all := allSteps()
	if *onlySteps != "" {
		for name := range strings.SplitSeq(*onlySteps, ",") {
			i := slices.IndexFunc(all, func(s step) bool { return s.name == name })
			if i < 0 {
				s.t.Fatalf("there is no step %q; allSteps has their names", name)
			}
			steps = append(steps, all[i])
		}
		return steps
	}
	for _, one := range all {
		steps = append(steps, slices.Repeat([]step{one}, one.times)...)
	}
	s.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	return steps
}

// check waits until Tenon agrees with the model.
func (s *story) check() {
	s.t.Helper()
	s.eventually("Tenon to agree with the model", func() error {
		return errors.Join(s.shop.compare(), s.neighbour.compare())
	})
}

func (s *story) eventually(what string, check func() error) {
	s.t.Helper()
	var last error
	pauses := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Cap: 500 * time.Millisecond, Steps: 100}
	ctx, cancel := context.WithTimeout(s.t.Context(), *patience)
	defer cancel()
	err := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		s.t.Fatalf("gave up waiting for %s:\n%v", what, last)
	}
}

// unique returns a name that the story has not used before.
func (s *story) unique(prefix string) string {
	s.serial++
	return fmt.Sprint(prefix, "-", s.serial)
}

// oneIn is true once in n times.
func (s *story) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *story, choices ...T) T { return choices[s.random.IntN(len(choices))] }

// sortedKeys keeps a map's order out of the story.
func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
