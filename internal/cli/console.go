package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/admin"
)

func (a *app) consoleCommand() *cobra.Command {
	cmd := command("console", "Open the web console, signed in", "tenon console\ntenon console -n shop --no-browser")
	noBrowser := option(cmd, "no-browser", false, "only print the link")
	cmd.RunE = a.online(func(ctx context.Context) error {
		var ticket admin.Ticket
		err := a.server.Call(ctx, http.MethodPost, a.namespaceFlag, "/ticket", &ticket)
		if apierrors.IsForbidden(err) && a.namespaceFlag == "" { // not an administrator, but perhaps a tenant
			err = a.server.Call(ctx, http.MethodPost, a.namespace, "/ticket", &ticket)
		}
		if err != nil {
			return err
		}
		base, err := a.server.AdminURL(ctx)
		if err != nil {
			return err
		}
		page := "/"
		if a.namespaceFlag != "" {
			page = "/tenants/" + url.PathEscape(a.namespaceFlag)
		}
		link := base + "/#" + page + "?ticket=" + ticket.Ticket
		a.printf("%s", link)
		fmt.Fprintln(a.errOut, "The link signs in once, within five minutes.")
		if !*noBrowser {
			if err := openBrowser(link); err != nil {
				a.warnf("cannot start a browser (%v); open the link yourself", err)
			}
		}
		return a.keepForwarding(ctx, base)
	})
	return cmd
}

// keepForwarding returns at once for a standalone server, which the browser can
// reach by itself. On a cluster the console lasts as long as this command.
func (a *app) keepForwarding(ctx context.Context, base string) error {
	if endpoints, err := a.server.Endpoints(ctx); err != nil || endpoints.Standalone() {
		return err
	}
	fmt.Fprintln(a.errOut, "Forwarding a port to the controller; press Ctrl-C to stop.")
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if now, _ := a.server.AdminURL(ctx); now != base && ctx.Err() == nil {
			return errors.New("the controller's pod has gone; run `tenon console` again")
		}
	}
}

// openBrowser does not wait, since the program may be the browser itself.
func openBrowser(link string) error {
	cmd := exec.Command("xdg-open", link)
	switch program := os.Getenv("BROWSER"); {
	case program != "":
		cmd = exec.Command(program, link)
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", link)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
