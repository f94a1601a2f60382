package mcp

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// A caller is whoever a request is from.
type caller struct {
	namespaces []string  // "*" among them means all
	key        string    // its name, if it is one
	role       v1.Role   // of the key
	token      string    // of the key
	issued     time.Time // of a token that says so
}

func (o Options) identify(r *http.Request) (who caller, ok bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") {
		return who, false
	}
	if key := o.Keys.Use(token); key != nil {
		return caller{namespaces: []string{key.Namespace}, key: key.Name, role: key.Role, token: token}, key.Role != v1.RoleView
	}
	var claims struct {
		jwt.RegisteredClaims

		Allowed jwt.ClaimStrings `json:"allowed_namespaces"`
	}
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(o.SigningKey), nil },
		jwt.WithValidMethods([]string{"HS256", "HS384", "HS512"}), jwt.WithExpirationRequired())
	who.namespaces = slices.Compact(slices.Sorted(slices.Values(claims.Allowed)))
	if claims.IssuedAt != nil {
		who.issued = claims.IssuedAt.Time
	}
	// Without its time, a token would hold for a later namespace of the same name.
	dated := claims.IssuedAt != nil || len(who.namespaces) == 0 || slices.Contains(who.namespaces, "*")
	return who, err == nil && o.SigningKey != "" && claims.Subject != "" && dated
}

type tool struct {
	fn     *v1.Function
	schema *jsonschema.Resolved
}

// toolsOf returns those that a caller has, by name.
func (o Options) toolsOf(who caller) map[string]tool {
	if who.role == v1.RoleExec {
		return nil
	}
	if slices.Contains(who.namespaces, "*") {
		who = caller{}
		for t := range o.Tenants() {
			who.namespaces = append(who.namespaces, t.Name)
		}
	}
	var tools []tool
	for _, namespace := range who.namespaces {
		t, functions := o.Served(namespace)
		if t == nil || !who.issued.IsZero() && who.issued.Before(t.Info().CreatedAt) {
			continue // it is not served, or the token was for an earlier namespace of its name
		}
		offered := slices.DeleteFunc(functions.Functions.List(), func(fn *v1.Function) bool { return fn.Spec.Tool == nil })
		for _, fn := range offered {
			if schema, err := catalog.CheckTool(fn, offered); err == nil {
				tools = append(tools, tool{fn, schema})
			}
		}
	}
	return named(tools)
}

// named gives each tool the name that it asks for, unless another tenant's could be meant by that.
// It is then NAMESPACE_FUNCTION, which can be no other's. A chosen name never displaces a default one.
func named(tools []tool) map[string]tool {
	unique := func(t tool) string { return t.fn.Namespace + "_" + t.fn.Name }
	claims := map[string]int{}
	defaults := map[string]int{}
	for _, t := range tools {
		name := catalog.ToolName(t.fn)
		claims[unique(t)]++
		if name != unique(t) {
			claims[name]++
		}
		if t.fn.Spec.Tool.ToolName == "" {
			defaults[name]++
		}
	}
	byName := map[string]tool{}
	for _, t := range tools {
		if name := catalog.ToolName(t.fn); claims[name] == 1 || t.fn.Spec.Tool.ToolName == "" && defaults[name] == 1 {
			byName[name] = t
		} else {
			byName[unique(t)] = t
		}
	}
	return byName
}

func describe(tools map[string]tool) []*mcp.Tool {
	list := []*mcp.Tool{}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		fn := tools[name].fn
		list = append(list, &mcp.Tool{Name: name, Description: fn.Spec.Tool.Description, InputSchema: catalog.ToolSchema(fn)})
	}
	return list
}
