package e2e_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

func TestStandaloneAnAttemptEndsWhenAnotherRouterHasItsCall(t *testing.T) {
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	p := suite.Dedicated(t)
	p.Restart("--database-url=" + postgres.URL)
	shop := p.Onboard("shop")
	var attempts, working atomic.Int32
	bank := p.Expose(p.ServeBeside(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) > 1 {
			return
		}
		working.Add(1)
		defer working.Add(-1)
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	})))
	code := fmt.Sprintf(`module.exports = async ({ request }) => {
		if (request.method === 'POST') await fetch(%q);
		return { status: 200, body: 'paid' };
	};`, bank)
	shop.Deploy("pay", platform.Code(platform.Node, code), platform.Function(func(f *v1.FunctionSpec) { f.FunctionTimeout = 600 }))
	shop.WaitForBody("/pay", "paid")
	awaitWorking := func(what string, want int32) {
		p.Eventually(what, func() error {
			if n := working.Load(); n != want {
				return fmt.Errorf("%d attempts are at work", n)
			}
			return nil
		})
	}
	location := accept(t, shop.Caller, asyncRequest("/pay", ""))
	awaitWorking("the attempt to begin", 1)

	db, err := pgx.Connect(t.Context(), postgres.URL)
	must(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), `UPDATE calls SET claims = claims + 1, due = due + 3600000`) // as another router's claim does
	must(t, err)
	awaitWorking("the attempt to end", 0)

	_, err = db.Exec(t.Context(), `UPDATE calls SET due = accepted; UPDATE lanes SET due = 0`) // the other router has died, and its lease has ended
	must(t, err)
	if r := awaitResult(p, shop.Caller, location, store.Succeeded); r.Attempts != 2 {
		t.Errorf("got %+v, want a second attempt", r)
	}
}
