package admin

import (
	"context"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

const (
	linesType = "application/x-ndjson"
	bytesType = "application/octet-stream"
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// A contract describes a route whose handler reads its own request, and writes its own reply.
type contract struct {
	parameters []*huma.Param     // apart from those of the path
	takesBytes bool              // the request's body is any bytes
	takes      reflect.Type      // of the request's body, if that is JSON
	gives      []content         // the forms of a success; with none, that is a 204
	headers    map[string]string // of a success, each with its meaning
}

// A content is one form of a reply. For lines of JSON, its type is that of one line.
type content struct {
	mediaType string
	of        reflect.Type // nil for text or bytes
}

func jsonOf[T any]() []content  { return []content{{jsonType, reflect.TypeFor[T]()}} }
func linesOf[T any]() []content { return []content{{linesType, reflect.TypeFor[T]()}} }

func queryParameter(name, schemaType, doc string) *huma.Param {
	return &huma.Param{Name: name, In: "query", Description: doc, Schema: &huma.Schema{Type: schemaType}}
}

func choiceParameter(name, doc string, choices ...any) *huma.Param {
	p := queryParameter(name, huma.TypeString, doc)
	p.Schema.Enum = choices
	return p
}

// pageParameters are those of a list. usual says what it gives with no limit.
func pageParameters(usual string) []*huma.Param {
	return []*huma.Param{
		queryParameter("limit", huma.TypeInteger, "Up to 1000. By default "+usual),
		queryParameter("cursor", huma.TypeString, "From the page before"),
	}
}

// linkHeader is that of a list which is a bare array.
func linkHeader() map[string]string {
	return map[string]string{"Link": `If there are more, the URL of the next page, with rel="next"`}
}

// mount describes one of Options.Routes, and adds it with its role's check.
// Such a handler belongs to a part below this package, and some also serve functions' own requests.
func (a api) mount(op operation, c contract) { a.serve(op, c, a.take(op.pattern)) }

// take removes a handler from Options.Routes, so that it is not added a second time, and returns it.
func (a api) take(pattern string) http.Handler {
	h := a.Routes[pattern]
	delete(a.Routes, pattern)
	return h
}

// serve adds a route whose handler is a plain one.
func (a api) serve(op operation, c contract, h http.Handler) {
	handle(a, op, func(context.Context, *struct{}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			h.ServeHTTP(w, r)
		}}, nil
	})
	method, path, _ := strings.Cut(op.pattern, " ")
	item := a.huma.OpenAPI().Paths[path]
	described := map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPost: item.Post, http.MethodDelete: item.Delete,
	}[method]
	c.describe(described, a.huma.OpenAPI().Components.Schemas)
}

func (c contract) describe(op *huma.Operation, schemas huma.Registry) {
	for _, match := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: match[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	op.Parameters = append(op.Parameters, c.parameters...)
	anyBytes := &huma.Schema{Type: huma.TypeString, Format: "binary"}
	if c.takesBytes {
		op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{bytesType: {Schema: anyBytes}}}
	} else if c.takes != nil {
		op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{jsonType: {Schema: schemas.Schema(c.takes, true, "")}}}
	}

	status := http.StatusNoContent
	success := &huma.Response{Content: map[string]*huma.MediaType{}, Headers: map[string]*huma.Param{}}
	for _, form := range c.gives {
		status = http.StatusOK
		schema := anyBytes
		if form.of != nil {
			schema = schemas.Schema(form.of, true, "")
			schema.Nullable = false
		}
		success.Content[form.mediaType] = &huma.MediaType{Schema: schema}
	}
	for name, doc := range c.headers {
		success.Headers[name] = &huma.Param{Description: doc, Schema: &huma.Schema{Type: huma.TypeString}}
	}
	success.Description = http.StatusText(status)
	op.Responses = map[string]*huma.Response{strconv.Itoa(status): success, "default": op.Responses["default"]}
}
