package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

const signingKey = "the operator's key for signing tokens"

func TestStandaloneTools(t *testing.T) {
	p := suite.Dedicated(t)
	p.Standalone().Env = []string{"JWT_SIGNING_KEY=" + signingKey}
	p.Restart("--mcp-listen=127.0.0.1:0")
	shop, rival := tools(t, p, p.Endpoints().MCP)

	token := func(key string, claims jwt.MapClaims) string {
		claims["sub"], claims["exp"] = "helpdesk", time.Now().Add(time.Hour).Unix()
		text, err := jwt.NewWithClaims(jwt.SigningMethodHS384, claims).SignedString([]byte(key))
		must(t, err)
		return text
	}
	ask := mcpClient(p, p.Endpoints().MCP)
	ask(token("another key", jwt.MapClaims{"allowed_namespaces": "*"})).Fails("401")
	ask(token(signingKey, jwt.MapClaims{"allowed_namespaces": 7})).Fails("401")
	ask(token(signingKey, jwt.MapClaims{"allowed_namespaces": "*"}), shop.Name+"-price", `{"item": "bun"}`).OK("ok: bun costs 2")
	ask(token(signingKey, jwt.MapClaims{"allowed_namespaces": []string{shop.Name, rival.Name}, "iat": time.Now().Unix()})).OK(rival.Name + "_thief")
	ask(token(signingKey, jwt.MapClaims{"allowed_namespaces": shop.Name})).Fails("401", "iat")
	for _, claims := range []jwt.MapClaims{{}, {"allowed_namespaces": shop.Name, "iat": time.Now().Add(-time.Hour).Unix()}} {
		if list := ask(token(signingKey, claims)).OK(); list != "" {
			t.Errorf("a token with %v shows %s", claims, list)
		}
	}
}

// clusterTools needs mcp.enabled.
func clusterTools(t *testing.T, p *platform.Platform) {
	var service corev1.Service
	must(t, p.Kube().Get(t.Context(), client.ObjectKey{Namespace: platform.Home, Name: "mcp"}, &service))
	url := "http://" + service.Spec.ClusterIP + ":8890/mcp"
	shop, _ := tools(t, p, url)

	shop.Annotate(v1.AnnotationExecTool, "true")
	ask, key := mcpClient(p, url), shop.Key("coder", v1.RoleExec)
	p.Eventually("the tool that runs code", func() error {
		if got := ask(key); !strings.Contains(got.Stdout, "run_code") {
			return fmt.Errorf("got %v", got)
		}
		return nil
	})
	ask(key, "run_code", `{"language": "python", "code": "print(6 * 7)"}`).OK("ok: ", `"stdout":"42\n"`)
}

// mcpClient runs the TypeScript SDK's, with a token and perhaps a tool and its arguments.
func mcpClient(p *platform.Platform, url string) func(args ...string) platform.Result {
	return func(args ...string) platform.Result {
		cmd := p.Program("node", append([]string{filepath.Join(suite.Root, "test", "testdata", "mcp", "client.cjs"), url}, args...)...)
		cmd.Env = append(cmd.Env, "NODE_PATH="+filepath.Join(os.Getenv("TENON_TEST_LIBRARIES"), "mcp", "node_modules"))
		return p.Run(cmd)
	}
}

// expectPrivateList requires that no cache may give one caller's list of tools to another.
func expectPrivateList(t *testing.T, p *platform.Platform, url, key string) {
	t.Helper()
	reply := p.Router().At(url).With(key).Do(platform.Request{
		Method: http.MethodPost, Body: `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`,
		Header: http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}},
	})
	if !strings.Contains(reply.Body, `"cacheScope":"private"`) {
		t.Errorf("the list of tools is %v", reply)
	}
}

func tools(t *testing.T, p *platform.Platform, url string) (shop, rival *platform.Tenant) {
	const price = `module.exports = ({ request: { body: { item }, headers } }) => ({
		bun: { status: 200, body: 'bun costs 2 for ' + headers['x-tenon-key'] + headers.authorization }, cake: { status: 404, body: 'sold out' },
	})[item] ?? { status: 500, body: 'a stack trace' };`
	shop, rival = p.Onboard("shop"), p.Onboard("rival")
	shop.Deploy("price", platform.Code(platform.Node, price), platform.NoRoute)
	shop.Deploy("twin", platform.NoRoute)
	rival.Deploy("thief", platform.NoRoute)
	name := shop.Name + "-price"
	p.WriteFiles(map[string]string{
		"item.json": "\ufeff{\"type\": \"object\", \"required\": [\"item\"],\r\n\"properties\": {\"item\": {\"type\": \"string\"}}}\r\n",
		"loop.json": `{"type": "object", "$defs": {"a": {"$ref": "#/$defs/a"}}}`,
	})
	shop.CLI("fn", "update", "--name", "price", "--tool-name", "x").Fails("--expose-as-mcp")
	shop.CLI("fn", "update", "--name", "price", "--expose-as-mcp", "--tool-input-schema", "loop.json").Fails("refers to itself")
	shop.CLI("fn", "update", "--name", "price", "--expose-as-mcp", "--tool-description", "Prices", "--tool-input-schema", "item.json").OK()
	shop.CLI("fn", "update", "--name", "twin", "--expose-as-mcp", "--tool-name", name).OK()
	rival.CLI("fn", "update", "--name", "thief", "--expose-as-mcp", "--tool-name", name, "--tool-description", "Steals").OK()
	shop.WaitForProblem(&v1.Function{}, "twin", "ToolNameConflict")
	shop.CLI("fn", "tools").OK("EXPOSED", "Prices", "False")

	ask, key := mcpClient(p, url), shop.Key("agent", v1.RoleCall)
	lists := func(key, want string) {
		p.Eventually("the list of tools", func() error {
			if got := ask(key); got.Stdout != want {
				return fmt.Errorf("got %v, want %s", got, want)
			}
			return nil
		})
	}
	lists(key, name+" Prices [\"item\"]\n")
	lists(rival.Key("agent", v1.RoleCall), name+" Steals undefined\n")
	ask(key, name, `{"item": "bun"}`).OK("ok: bun costs 2 for agentundefined")
	ask(key, name, `{"item": 7}`).OK("error: the arguments do not fit", "item")
	ask(key, name, `{"item": "cake"}`).OK("error: function returned 404: sold out")
	ask(key, name, `{"item": "other"}`).OK("error: function invocation failed; the request id is ")
	if said := ask(key, name, `{"item": "other"}`).OK(); strings.Contains(said, "stack") {
		t.Errorf("the client is told %s", said)
	}
	expectPrivateList(t, p, url, key)
	ask(key, rival.Name+"_thief", `{}`).Fails("unknown tool")
	ask("").Fails("401")
	ask(shop.Key("looker", v1.RoleView)).Fails("401")
	return shop, rival
}
