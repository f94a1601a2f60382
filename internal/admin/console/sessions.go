package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/wire"
)

// A browser has a session, and never a token that outlasts one. A link shows in the
// list of processes and stays in the browser's history, so it has a ticket, which
// begins a session once. Both are KIND.SCOPE.SECRET, and are kept in memory only.
const (
	kindTicket, kindSession = "ticket", "session"
	ticketLifetime          = 5 * time.Minute
	sessionLifetime         = 12 * time.Hour
	maxPasses               = 128 // for one scope
)

// A pass is a ticket or a session.
type pass struct {
	code    string
	who     wire.Identity
	expires time.Time
	ended   atomic.Bool
}

func (p *pass) valid() bool {
	return !p.ended.Load() && time.Now().Before(p.expires) && (p.who.Valid == nil || p.who.Valid())
}

// passes are those of one scope.
type passes struct {
	mu   sync.Mutex // guards open
	open []*pass    // oldest first
}

func (ps *passes) list() []*pass {
	if ps == nil {
		return nil
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.open = slices.DeleteFunc(ps.open, func(p *pass) bool { return !p.valid() })
	return slices.Clone(ps.open)
}

func (ps *passes) add(p *pass) {
	ps.list() // drops those that have ended
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.open = append(ps.open, p)
	if len(ps.open) > maxPasses {
		ps.open[0].ended.Store(true)
		ps.open = slices.Delete(ps.open, 0, 1)
	}
}

// end is for when their tenant has left.
func (ps *passes) end() {
	for _, p := range ps.list() {
		p.ended.Store(true)
	}
}

// Holds counts the namespace's sessions and tickets.
func (c *Console) Holds(namespace string) map[string]int {
	return map[string]int{"sessions": len(c.tenants.Get(namespace).list())}
}

func (c *Console) issue(kind string, who wire.Identity, lifetime time.Duration) (code string, err error) {
	ps := &c.admins
	if who.Scope != sign.AllNamespaces {
		if t := c.opts.Tenants.Tenant(who.Scope); t == nil {
			ps = nil
		} else {
			ps, _ = c.tenants.Ensure(t, func() *passes { return &passes{} }) // nil if it has just left
		}
	}
	if ps == nil {
		return "", refuse(http.StatusConflict, "%s is not a tenant, so nobody can sign in to it; "+
			"`tenon tenant enable -n %[1]s` makes it one", who.Scope)
	}
	p := &pass{code: kind + "." + who.Scope + "." + rand.Text(), who: who, expires: time.Now().Add(lifetime)}
	if who.Scope == sign.AllNamespaces {
		p.code = kind + ".." + rand.Text()
	}
	ps.add(p)
	return p.code, nil
}

func (c *Console) find(kind, code string) *pass {
	rest, ok := strings.CutPrefix(code, kind+".")
	if !ok {
		return nil
	}
	ps := &c.admins
	if scope, _, _ := strings.Cut(rest, "."); scope != "" {
		ps = c.tenants.Get(scope)
	}
	for _, p := range ps.list() {
		if subtle.ConstantTimeCompare([]byte(p.code), []byte(code)) == 1 {
			return p
		}
	}
	return nil
}

// Identify knows the tokens of sessions, and leaves the rest to Options.Identify.
func (c *Console) Identify(ctx context.Context, token string) (who wire.Identity, err error) {
	if p := c.find(kindSession, token); p != nil {
		who = p.who
		who.Valid = p.valid
		return who, nil
	} else if isSession(token) {
		return who, nil
	}
	return c.opts.Identify(ctx, token)
}

func isSession(token string) bool { return strings.HasPrefix(token, kindSession+".") }

// ticket is for its maker or, if an administrator asks for a tenant's, for a viewer of
// that tenant. The query's role says otherwise.
func (c *Console) ticket(_ context.Context, r *http.Request) (t wire.Ticket, err error) {
	if isSession(admin.Bearer(r)) {
		return t, refuse(http.StatusForbidden, "a session cannot make a link, which would outlast it")
	}
	t.For = admin.IdentityOf(r)
	if namespace := r.PathValue("tenant"); namespace != "" && t.For.Scope == sign.AllNamespaces {
		t.For.Scope = namespace // an admin key's link still ends with that key
		t.For.Role = v1.RoleView
	}
	switch role := v1.Role(r.URL.Query().Get("role")); {
	case role == "":
	case t.For.Scope == sign.AllNamespaces || role != v1.RoleView && role != v1.RoleDeploy:
		return t, refuse(http.StatusBadRequest, "a link for one tenant can have the role view or deploy")
	case role == v1.RoleDeploy && admin.IdentityOf(r).Role == v1.RoleView:
		return t, refuse(http.StatusForbidden, "a view key cannot make a link with the role deploy")
	default:
		t.For.Role = role
	}
	t.Ticket, err = c.issue(kindTicket, t.For, ticketLifetime)
	return t, err
}

// signIn begins a session for a ticket, a key or another token of the API.
func (c *Console) signIn(ctx context.Context, r *http.Request) (session wire.Token, err error) {
	var given struct{ Ticket, Token string }
	_ = json.NewDecoder(io.LimitReader(r.Body, 16<<10)).Decode(&given) // what does not decode matches nothing
	var who wire.Identity
	if given.Token == "" {
		p := c.find(kindTicket, given.Ticket)
		if p == nil || p.ended.Swap(true) {
			return session, refuse(http.StatusUnauthorized, "this link has been used, or has expired; `tenon console` makes another")
		}
		who = p.who
	} else if who, err = c.opts.Identify(ctx, given.Token); err != nil {
		return session, err
	}
	switch {
	case who.Scope == "":
		return session, refuse(http.StatusUnauthorized, "the key is not valid, or has expired")
	case who.Role == v1.RoleCall:
		return session, refuse(http.StatusForbidden, "this is a call key; the console takes a view or deploy key")
	case who.Role == v1.RoleExec:
		return session, refuse(http.StatusForbidden, "this is an exec key; the console takes a view or deploy key")
	}
	session.Token, err = c.issue(kindSession, who, sessionLifetime)
	return session, err
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	if p := c.find(kindSession, admin.Bearer(r)); p != nil {
		p.ended.Store(true)
	}
	reply.JSON(w, http.StatusOK, struct{}{})
}
