package admin

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/wire"
)

// addWebhooks describes what Tenon sends to the operator's URL. They are no routes of its own.
func (a api) addWebhooks() {
	a.huma.OpenAPI().Webhooks = map[string]*huma.PathItem{
		wire.EventReleaseEnded: describeWebhook[wire.ReleaseEnded](a, "releaseEnded", "A release went live, failed or was cancelled"),
		wire.EventCallDead:     describeWebhook[wire.CallDead](a, "callDead", "A call or a message has become a dead letter"),
		wire.EventRunFailed:    describeWebhook[wire.RunFailure](a, "runFailed", "A run of a workflow has failed"),
		wire.EventQuotaMet:     describeWebhook[wire.QuotaMet](a, "quotaMet", "A tenant has used up a monthly quota"),
		wire.EventTenantFailed: describeWebhook[wire.TenantFailed](a, "tenantFailed", "A tenant could not join or leave"),
	}
}

func describeWebhook[Data any](a api, id, summary string) *huma.PathItem {
	header := func(name, description string) *huma.Param {
		return &huma.Param{Name: name, In: "header", Required: true, Description: description, Schema: &huma.Schema{Type: huma.TypeString}}
	}
	schema := a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[wire.Webhook[Data]](), true, "")
	return &huma.PathItem{Post: &huma.Operation{
		OperationID: id,
		Summary:     summary,
		Security:    []map[string][]string{{}}, // it has a signature in place of a token
		Parameters: []*huma.Param{
			header("webhook-id", "The same in each attempt to deliver one event"),
			header("webhook-timestamp", "The time of this attempt, in Unix seconds"),
			header("webhook-signature", "A signature for each secret, as Standard Webhooks specifies"),
		},
		RequestBody: &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"application/json": {Schema: schema}}},
		Responses:   map[string]*huma.Response{"2XX": {Description: "It has been received. After any other answer, it is sent again"}},
	}}
}
