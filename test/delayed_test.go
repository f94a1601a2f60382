package e2e_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// remindCode answers with the header of a delay, or with ?sibling delays a call to itself and cancels that twice.
const remindCode = `export default {
  async fetch(request) {
    if (!request.url.endsWith("?sibling")) return new Response("header: " + request.headers.get("x-tenon-not-before"));
    const base = process.env.TENON_URL;
    const accepted = await fetch(base + "/functions/remind", { headers: { "X-Tenon-Not-Before": "1d" } });
    const result = base + "/results/" + (await accepted.json()).invocationId;
    const cancel = async () => (await fetch(result, { method: "DELETE" })).status;
    return new Response([accepted.status, await cancel(), await cancel()].join(" "));
  },
};`

func TestStandaloneADelayedCallWaitsAndCanBeCancelled(t *testing.T) {
	p := suite.Dedicated(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	p.WriteFiles(map[string]string{"remind.mjs": remindCode})
	shop.CLI("deploy", "remind.mjs", "--auth", "key").OK()
	shop.AddRoute("open", platform.Route("/open", "remind"))
	shop.WaitForBody("/open", "header: null")
	keyed := shop.With(shop.Key("backend", v1.RoleCall))
	keyed.WaitForBody("/remind", "header: null")
	delayed := func(path, until string) platform.Request {
		return platform.Request{Method: http.MethodPost, Path: path, Header: http.Header{"X-Tenon-Not-Before": {until}}}
	}
	cancel := func(location string) platform.Request {
		return platform.Request{Method: http.MethodDelete, Path: location}
	}
	expect := func(c platform.Caller, r platform.Request, status int, text string) {
		t.Helper()
		if reply := c.Do(r); reply.Status != status || !strings.Contains(reply.Body, text) {
			t.Errorf("%s %s %v: got %v, want %d and %q", r.Method, r.Path, r.Header, reply, status, text)
		}
	}

	expect(shop.Caller, delayed("/open", "1h"), http.StatusForbidden, "asks for a key")
	expect(shop.Caller, cancel(accept(t, shop.Caller, asyncRequest("/open", ""))), http.StatusMethodNotAllowed, "")
	for until, cause := range map[string]string{"": "no duration", "2y": "over a year", "2030-05-17 09:00": "with its zone"} {
		expect(keyed, delayed("/remind", until), http.StatusBadRequest, cause)
	}
	shop.Expect("/open?sibling", "202 204 404")

	tomorrow := time.Now().Add(24 * time.Hour).Truncate(time.Second)
	distant := accept(t, keyed, delayed("/remind", tomorrow.Format(time.RFC3339)))
	dropped := strings.Fields(shop.CLI("fn", "test", "--name", "remind", "--async", "--at", "1h").OK("Accepted (202)"))[3]
	soon := accept(t, keyed, delayed("/remind", "5s"))
	p.Restart()

	rival.CLI("fn", "cancel", "--id", dropped).Fails("not found")
	shop.CLI("fn", "result", "--id", dropped).OK("state: queued", "next attempt: ")
	shop.CLI("fn", "cancel", "--id", dropped).OK("call cancelled")
	shop.CLI("fn", "result", "--id", dropped).Fails("not found")
	if r := awaitResult(p, keyed, distant, store.Queued); !r.NextAttemptAt.Equal(tomorrow) || r.Attempts != 0 {
		t.Errorf("got %+v, want a first attempt at %v", r, tomorrow)
	}
	expect(shop.Caller, cancel(distant), http.StatusUnauthorized, "needs a key")
	expect(keyed, cancel(distant), http.StatusNoContent, "")
	keyed.ExpectStatus(distant, http.StatusNotFound)

	r := awaitResult(p, keyed, soon, store.Succeeded, store.Failed)
	if r.State != store.Succeeded || r.Reply.Body != "header: null" || r.EndedAt.Sub(r.EnqueuedAt) < 4*time.Second {
		t.Errorf("got %+v with %+v, want a success after its delay, without the header", r, r.Reply)
	}
	expect(keyed, cancel(soon), http.StatusConflict, "can no longer be cancelled")
	expect(p.Admin(), cancel("/api/tenants/"+shop.Name+"/async/"+strings.TrimPrefix(r.ID, "asyncinv/")), http.StatusConflict, "no longer")
}
