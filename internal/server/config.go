package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/code/archive"
	"github.com/tenon-faas/tenon/internal/code/build"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/edge/login"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/webhook"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/view"
)

// Config is what every process of one install must agree on.
type Config struct {
	Strategy     tenant.Strategy
	Scope        view.Scope
	Namespaces   []string
	DrainTimeout time.Duration
	TenantDomain string
	SharedRoutes bool
	Limits       tenant.Limits
	Isolation    string
	Egress       egress.Rules
	MCPListen    string
	Database     StoreConfig
	Webhooks     webhook.Config
}

// Flags binds c to flags.
func (c *Config) Flags(flags *pflag.FlagSet) {
	flags.StringVar((*string)(&c.Strategy), "removal-strategy", string(tenant.DispatchRemove),
		"what happens to a tenant that is unlabelled: dispatch-remove, or track-only to keep serving it")
	flags.StringVar((*string)(&c.Scope), "watch-scope", string(view.Cluster),
		"one watch for each kind (cluster), or for each kind and tenant (namespace)")
	flags.StringSliceVar(&c.Namespaces, "namespaces", nil, "namespaces that are tenants whatever their labels")
	flags.DurationVar(&c.DrainTimeout, "drain-timeout", 5*time.Minute, "how long calls may go on when their tenant leaves, or Tenon stops")
	flags.StringVar(&c.TenantDomain, "tenant-domain", "localhost", "each tenant has the host <tenant>.<this domain>")
	flags.BoolVar(&c.SharedRoutes, "shared-routes", false,
		"on hosts that are no tenant's, serve all tenants' routes in one URL space, and not only those of the tenant default")
	flags.StringVar(&c.Isolation, "isolation", "",
		"strict not to start unless every wall can be built, or trusted for no walls, among teams that trust each other (default: the walls of strict, and one tenant where they cannot be built)")
	c.Egress, _ = egress.Parse("public") // this text always parses
	flags.Var(&c.Egress, "egress", "what functions and builds may reach: none, or any of public, NAME[:PORT], CIDR[:PORT] and host:PORT")
	flags.StringVar(&c.MCPListen, "mcp-listen", "", "address at which /mcp offers functions as tools (default: none)")
	c.Limits.Flags(flags)
	c.Database.Flags(flags)
	c.Webhooks.Flags(flags)
}

// Check refuses values that make no sense.
func (c *Config) Check() error {
	switch keep := c.Database.Retention; {
	case c.Strategy != tenant.DispatchRemove && c.Strategy != tenant.TrackOnly:
		return fmt.Errorf("--removal-strategy is %q; use %s or %s", c.Strategy, tenant.DispatchRemove, tenant.TrackOnly)
	case c.Scope != view.Cluster && c.Scope != view.Namespace:
		return fmt.Errorf("--watch-scope is %q; use %s or %s", c.Scope, view.Cluster, view.Namespace)
	case len(validation.IsDNS1123Subdomain(strings.ToLower(c.TenantDomain))) > 0:
		return fmt.Errorf("--tenant-domain is %q; use a host name without scheme or port, such as fn.example.com", c.TenantDomain)
	case c.DrainTimeout < 0:
		return errors.New("--drain-timeout must be 0 or more")
	case min(keep.Results, keep.DeadLetters, keep.Logs, keep.Usage, keep.Audit) < 0:
		return errors.New("--result-retention, --dead-letter-retention, --log-retention, " +
			"--usage-retention and --audit-retention must be 0 or more")
	}
	for _, name := range c.Namespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--namespaces has %q, which is not a namespace's name", name)
		}
	}
	return c.Webhooks.Check()
}

// StoreConfig says where async calls, state, logs and usage are kept, and for how long.
type StoreConfig struct {
	URL       string
	Retention store.Retention
}

// Flags binds c to flags.
func (c *StoreConfig) Flags(flags *pflag.FlagSet) {
	flags.StringVar(&c.URL, "database-url", "",
		"PostgreSQL database for async calls, state, logs and usage, or set TENON_DATABASE_URL (standalone default: SQLite in the data directory)")
	flags.DurationVar(&c.Retention.Results, "result-retention", 24*time.Hour, "how long the result of an async call that succeeded is kept")
	flags.DurationVar(&c.Retention.DeadLetters, "dead-letter-retention", 14*24*time.Hour, "how long an async call that failed is kept")
	flags.DurationVar(&c.Retention.Logs, "log-retention", 7*24*time.Hour, "how long a line that a function printed is kept")
	flags.DurationVar(&c.Retention.Audit, "audit-retention", 90*24*time.Hour, "how long an entry of the audit trail is kept")
	flags.DurationVar(&c.Retention.Usage, "usage-retention", 400*24*time.Hour,
		"how long a tenant's usage is kept after its namespace is deleted; with 0, not even its name remains")
}

// RouterConfig is for a process that takes calls.
type RouterConfig struct {
	QueueLimit         int
	QueueTimeout       time.Duration
	PublicFunctionURLs bool
	EncodedPath        bool
	ErrorDetails       bool
	TrustedProxies     []net.IPNet
	TLSCert, TLSKey    string
	Auth               bool
	Login              login.Options
}

// Flags binds c to flags, and takes the login account from the environment,
// where other users' ps cannot see it.
func (c *RouterConfig) Flags(flags *pflag.FlagSet, getenv func(string) string) {
	flags.IntVar(&c.QueueLimit, "queue-limit", 1000, "most calls of one tenant that wait for an instance")
	flags.DurationVar(&c.QueueTimeout, "queue-timeout", 30*time.Second, "how long a call waits for an instance, beyond a start in progress")
	flags.BoolVar(&c.EncodedPath, "encoded-path", false, "match routes against the path as it was sent, so that %2F is no slash")
	flags.BoolVar(&c.PublicFunctionURLs, "public-function-urls", false, "let anyone call /fission-function/<namespace>/<name>")
	flags.BoolVar(&c.ErrorDetails, "error-details", false,
		"tell outside callers what a function threw, or why it did not start, which may show them its code and its secrets")
	flags.IPNetSliceVar(&c.TrustedProxies, "trusted-proxies", router.PrivateNetworks(),
		"address ranges whose X-Forwarded-Host and Forwarded are passed on to functions")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "certificate file, to serve HTTPS and HTTP/2; read again when it changes")
	flags.StringVar(&c.TLSKey, "tls-key", "", "key file of --tls-cert")
	flags.BoolVar(&c.Auth, "auth", false,
		"require a token from /auth/login; the account is in AUTH_USERNAME, AUTH_PASSWORD and JWT_SIGNING_KEY")
	flags.DurationVar(&c.Login.Lifetime, "auth-token-lifetime", 2*time.Minute, "how long a token from /auth/login holds")
	c.Login.Username = getenv("AUTH_USERNAME")
	c.Login.Password = getenv("AUTH_PASSWORD")
	c.Login.SigningKey = getenv("JWT_SIGNING_KEY")
}

// Check refuses values that make no sense.
func (c *RouterConfig) Check() error {
	switch {
	case c.QueueLimit < 1 || c.QueueTimeout <= 0:
		return errors.New("--queue-limit and --queue-timeout must be above 0, since a cold call waits in the queue")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case c.Auth && (c.Login.Username == "" || c.Login.Password == "" || c.Login.SigningKey == ""):
		return errors.New("--auth needs an account; set AUTH_USERNAME, AUTH_PASSWORD and JWT_SIGNING_KEY")
	}
	return nil
}

// ControllerConfig is for the process that runs instances, builds and triggers.
type ControllerConfig struct {
	Starts     int
	WarmBudget int
	TickRate   int
	Archive    archive.Config
	Build      build.Config
	Triggers   TriggerConfig
}

// Flags binds c to flags. The Starts that c has, if any, is that flag's default.
func (c *ControllerConfig) Flags(flags *pflag.FlagSet) {
	flags.IntVar(&c.Starts, "start-concurrency", c.Starts,
		"most instances starting at once, of which one tenant gets half (0 for four for each CPU)")
	flags.IntVar(&c.WarmBudget, "warm-budget", 100, "most empty instances kept warm, in all pools together (0 for no limit)")
	flags.IntVar(&c.TickRate, "tick-rate", 0, "most ticks of timers a second, over all tenants (0 for 25 for each CPU)")
	c.Archive.Flags(flags)
	c.Build.Flags(flags)
	c.Triggers.Flags(flags)
}

// Check refuses values that make no sense.
func (c *ControllerConfig) Check() error {
	if c.Starts < 0 || c.WarmBudget < 0 || c.TickRate < 0 {
		return errors.New("--start-concurrency, --warm-budget and --tick-rate must be 0 or more")
	}
	return nil
}

func (c *ControllerConfig) starts() int { return cmp.Or(c.Starts, 4*runtime.GOMAXPROCS(0)) }

func (c *ControllerConfig) tickRate() int { return cmp.Or(c.TickRate, 25*runtime.GOMAXPROCS(0)) }
