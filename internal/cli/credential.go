package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenon-faas/tenon/internal/wire"
)

// maxCredential is more than the API takes, so that it is the API which says so.
const maxCredential = 64 << 10

func (a *app) credentialCommand() *cobra.Command {
	list := command("list", "List the credentials, without their values", "tenon credential list -n shop")
	a.listOf(list, showByAPI(a, "/credentials", "HOST HEADER ALLOWED", func(c wire.Credential) []any {
		return []any{c.Host, c.Header, c.Allowed}
	}))
	return group("credential|credentials", "Let a tenant's code call an API with a key that it never has",
		a.createCredentialCommand(), list, a.deleteCredentialCommand())
}

// listOf makes cmd print a list that only the API has.
func (a *app) listOf(cmd *cobra.Command, show func(context.Context, *cobra.Command) error) *cobra.Command {
	outputFlag(cmd)
	cmd.RunE = a.online(func(ctx context.Context) error { return show(ctx, cmd) })
	return cmd
}

// credentialFlags returns what gives the credential's path in the API.
func credentialFlags(cmd *cobra.Command) (path func() string) {
	host := option(cmd, "host", "", "the API's host name, with a port unless that is 443")
	header := option(cmd, "header", "", "the header that has the key, such as Authorization")
	require(cmd, "host", "header")
	return func() string { return "/credentials/" + url.PathEscape(*host) + "/" + url.PathEscape(*header) }
}

func (a *app) createCredentialCommand() *cobra.Command {
	cmd := command("create|update", "Have a header added to the tenant's HTTPS requests to a host, or change its value",
		`echo "Bearer $KEY" | tenon credential create -n shop --host api.example.com --header Authorization`)
	cmd.Long = `The value comes from standard input, and is all of the header's value.
A host that echoes its requests gives the credential away.`
	path := credentialFlags(cmd)
	cmd.RunE = a.online(func(ctx context.Context) error {
		value, err := a.readCredential(cmd.InOrStdin())
		if err != nil {
			return err
		}
		var made wire.Credential
		if err := a.server.Send(ctx, http.MethodPut, a.namespace, path(), wire.CredentialRequest{Value: value}, &made); err != nil {
			return err
		}
		a.printf("requests of %s to https://%s now get the header %s", a.namespace, made.Host, made.Header)
		if !made.Allowed {
			a.warnf("the tenant's egress does not let its code reach %s; add that to the annotation tenon.dev/egress", made.Host)
		}
		return nil
	})
	return cmd
}

// readCredential does not show what is typed.
func (a *app) readCredential(in io.Reader) (string, error) {
	var value []byte
	var err error
	if f, ok := in.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		fmt.Fprint(a.errOut, "Value: ")
		value, err = term.ReadPassword(int(f.Fd()))
		fmt.Fprintln(a.errOut)
	} else {
		value, err = io.ReadAll(asText(io.LimitReader(in, maxCredential)))
	}
	if err == nil && strings.TrimSpace(string(value)) == "" {
		err = errors.New(`standard input has no value; pipe it in, as with: echo "Bearer $KEY" | tenon credential create`)
	}
	return strings.TrimSpace(string(value)), err
}

// asText reads UTF-8, or what a byte order mark says.
func asText(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

func (a *app) deleteCredentialCommand() *cobra.Command {
	cmd := command("delete", "Delete a credential", "tenon credential delete -n shop --host api.example.com --header Authorization")
	path := credentialFlags(cmd)
	cmd.RunE = a.online(func(ctx context.Context) error {
		if err := a.server.Send(ctx, http.MethodDelete, a.namespace, path(), nil, nil); err != nil {
			return err
		}
		a.printf("credential deleted")
		return nil
	})
	return cmd
}

func (a *app) outboundCommand() *cobra.Command {
	cmd := command("outbound", "List the hosts that the tenant's code has connected to, or was refused", "tenon tenant outbound -n shop")
	return a.listOf(cmd, showByAPI(a, "/outbound", "HOST CONNECTIONS SENT RECEIVED REFUSED", func(h wire.OutboundHost) []any {
		return []any{h.Host, h.Connections, h.BytesSent, h.BytesReceived, h.Refused}
	}))
}
