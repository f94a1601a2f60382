package server

import (
	"net/http"

	"github.com/tenon-faas/tenon/internal/router/mcp"
)

// MCP returns the handler of --mcp-listen, for a node with a router.
func (n *Node) MCP() http.Handler {
	return mcp.Handler(mcp.Options{
		Keys: n.Keys, SigningKey: n.opts.Router.Login.SigningKey, Functions: n.functions, Served: n.Router.Served, Hold: n.Router.HoldTool,
		Tenants: n.manager.All, APIURL: n.opts.Router.APIURL,
	})
}
