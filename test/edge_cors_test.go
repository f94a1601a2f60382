package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/browser"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

func TestStandaloneBrowserAllowsAndBlocksCallsAsConfigured(t *testing.T) {
	p := suite.Shared(t)
	shop, site, stranger := p.Onboard("shop"), p.Onboard("site"), p.Onboard("stranger")
	origin := func(n *platform.Tenant) string {
		return strings.Replace(p.Endpoints().Router, "127.0.0.1", n.Name+".localhost", 1)
	}
	for _, n := range []*platform.Tenant{site, stranger} {
		n.Deploy("page", platform.Code(platform.Node, `module.exports = async () => ({ body: 'page', headers: { 'Content-Type': 'text/html' } });`))
	}
	// The function itself lets every origin read its replies.
	shop.Deploy("api", platform.NoRoute, oneInstance, platform.Code(platform.Node,
		`module.exports = async ({ request }) => ({ body: request.method, headers: { 'X-Total': '7', 'Access-Control-Allow-Origin': '*' } });`))
	for name, config := range map[string]*v1.CORSConfig{
		"listed": {AllowOrigins: []string{origin(site)}, AllowHeaders: []string{"X-Order"}, ExposeHeaders: []string{"X-Total"}, AllowCredentials: true},
		"open":   {AllowOrigins: []string{"*"}},
		"closed": {},
		"own":    nil,
		"typo":   {AllowOrigins: []string{origin(site) + "/"}},
	} {
		route := platform.Route("/"+name, "api")
		route.Methods, route.CORS = []string{http.MethodGet, http.MethodPut}, config
		shop.AddRoute(name, route)
	}
	shop.WaitForProblem(&v1.HTTPTrigger{}, "typo", "InvalidCorsConfig", origin(site)+"/")
	platform.Edit(shop, "typo", func(t *v1.HTTPTrigger) { t.Spec.CORS.AllowOrigins[0] = origin(site) })
	for _, path := range []string{"/listed", "/open", "/closed", "/own", "/typo"} {
		shop.WaitForBody(path, http.MethodGet)
	}

	const blocked = "TypeError"
	page := browser.Open(t, "about:blank")
	for n, calls := range map[*platform.Tenant][]struct{ path, options, want string }{
		site: {
			{"/listed", "", "GET 7"},
			{"/listed", "method: 'PUT', headers: {'X-Order': '1'}, credentials: 'include'", "PUT 7"},
			{"/listed", "method: 'DELETE'", blocked},
			{"/listed", "headers: {'X-Other': '1'}", blocked},
			{"/typo", "", "GET null"},
			{"/closed", "", blocked},
			{"/router-healthz", "", blocked},
		},
		stranger: {
			{"/listed", "", blocked},
			{"/listed", "method: 'PUT'", blocked},
			{"/open", "method: 'PUT'", "PUT null"},
			{"/open", "credentials: 'include'", blocked},
			{"/own", "", "GET null"},
			{"/own", "method: 'PUT'", blocked},
		},
	} {
		n.WaitForBody("/page", "page")
		page.Go(origin(n) + "/page")
		page.WaitFor(fmt.Sprintf("location.origin === %q && document.readyState === 'complete'", origin(n)))
		for _, c := range calls {
			call := fmt.Sprintf(`fetch(%q, {%s}).then(async r => await r.text() + ' ' + r.headers.get('X-Total'), e => e.name)`, origin(shop)+c.path, c.options)
			if got := page.Eval(call); got != c.want {
				t.Errorf("%s calling %s with {%s} gets %v, want %s", n.Name, c.path, c.options, got, c.want)
			}
		}
	}
}
