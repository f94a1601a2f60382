package router

import (
	"strings"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/router/proxy"
)

// checkKey answers c, and returns false, unless it has a key that may call the
// namespace. The function gets the key's name in place of the token.
func (rt *Router) checkKey(c *call, namespace string) bool {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	var why *failure
	switch key := rt.opts.Keys.Use(strings.TrimSpace(token)); {
	case key == nil || key.Namespace != namespace || !strings.EqualFold(scheme, "Bearer"):
		why = fail(noKey, "this route needs a key of its tenant that is neither expired nor revoked; send it as Authorization: Bearer KEY")
	case key.Role != v1.RoleCall && key.Role != v1.RoleDeploy:
		why = fail(wrongRole, "the role %s may not call functions; use a call key", key.Role)
	default:
		delete(c.r.Header, "Authorization")
		c.keyed = true
		c.fields = append(c.fields, proxy.Field{Name: "X-Tenon-Key", Value: key.Name})
		return true
	}
	if s := rt.tenants.Get(namespace); s != nil {
		s.count(why)
	}
	c.refuse(why)
	return false
}
