package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/server"
	"github.com/tenon-faas/tenon/internal/tenant/rbac"
)

const (
	// A review of a pod's token is trusted for reviewAge, or for reviewGrace while Kubernetes cannot be asked.
	reviewAge, reviewGrace = 30 * time.Second, time.Hour
	maxReviews             = 10_000
)

// A podReviewer tells which pod's agent a request to the gateway is from.
type podReviewer struct {
	client  client.Client
	reviews *cache.LRUExpireCache // of review, by the token's digest
	refused *cache.LRUExpireCache // the addresses that have just sent a wrong token
	asking  *work.Fair
}

type review struct {
	namespace, pod string
	at             time.Time
}

func newPodReviewer(c client.Client) *podReviewer {
	return &podReviewer{
		client:  c,
		reviews: cache.NewLRUExpireCache(maxReviews),
		refused: cache.NewLRUExpireCache(maxReviews),
		asking:  work.NewFair(8),
	}
}

// ask has a token reviewed. A pod that makes tokens up gets Kubernetes asked only a few times a second.
func (p *podReviewer) ask(r *http.Request, token, audience string) (namespace, pod string, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), briefDrain)
	defer cancel()
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	err = p.asking.Do(ctx, from, func() (err error) {
		if _, wait := p.refused.Get(from); wait {
			return errors.New("too many wrong tokens")
		}
		namespace, pod, err = rbac.Reviewer{Client: p.client}.Pod(ctx, token, audience)
		if err == nil && pod == "" {
			p.refused.Add(from, nil, time.Second)
		}
		return err
	})
	return namespace, pod, err
}

// gateway returns the handler that pods' agents call: for TENON_URL, and as their proxy. The proxy's connections end with ctx.
func (p *podReviewer) gateway(ctx context.Context, node *server.Node) http.Handler {
	tenonURL := node.Router.Gateway(func(w http.ResponseWriter, r *http.Request) *invoke.Caller { return p.identify(w, r, agent.Audience) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked := server.Tunnel{
			Address: r.Header.Get(agent.HeaderDial), Egress: r.Header.Get(agent.HeaderEgress), IsBuild: r.Header.Get(agent.HeaderBuild) != "",
		}
		if asked.Address == "" {
			tenonURL.ServeHTTP(w, r)
			return
		}
		audience := agent.Audience
		if asked.IsBuild {
			audience = agent.BuildAudience
		}
		if caller := p.identify(w, r, audience); caller != nil {
			asked.Caller = *caller
			node.ServeTunnel(ctx, w, asked)
		}
	})
}

// identify takes the agent's word for the function, since that can only choose among its own tenant's.
func (p *podReviewer) identify(w http.ResponseWriter, r *http.Request, audience string) *invoke.Caller {
	token, function := r.Header.Get(agent.HeaderToken), r.Header.Get(agent.HeaderFunction)
	r.Header.Del(agent.HeaderToken)
	r.Header.Del(agent.HeaderFunction)
	digest := sha256.Sum256([]byte(audience + " " + token))
	cached, _ := p.reviews.Get(digest)
	known, _ := cached.(review)
	if token != "" && time.Since(known.at) > reviewAge {
		namespace, pod, err := p.ask(r, token, audience)
		switch {
		case err == nil && pod != "":
			known = review{namespace, pod, time.Now()}
			p.reviews.Add(digest, known, reviewGrace)
		case err == nil:
			known = review{}
			p.reviews.Remove(digest)
		case known.pod == "":
			reply.Fail(w, http.StatusServiceUnavailable, "Kubernetes cannot be asked whose pod this is; try again")
			return nil
		}
	}
	if known.pod == "" {
		reply.Fail(w, http.StatusForbidden, "only a function's pod may ask, through its TENON_URL")
		return nil
	}
	return &invoke.Caller{Namespace: known.namespace, Function: function, Instance: known.pod}
}
