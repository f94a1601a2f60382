package router

import (
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// beginSpan starts the span that covers all of a call, and returns what ends it.
func (c *call) beginSpan(tracer trace.Tracer, f *function) (end func()) {
	parent := propagation.TraceContext{}.Extract(c.r.Context(), propagation.HeaderCarrier(c.r.Header))
	_, c.span = tracer.Start(parent, f.key.Namespace+"/"+f.key.Function, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(
		attribute.String("tenon.tenant", f.key.Namespace),
		attribute.String("tenon.request_id", c.requestID),
		attribute.String("faas.invoked_name", f.key.Function),
		attribute.String("http.request.method", knownMethod(c.r.Method)),
		attribute.String("http.route", c.pattern),
	))
	return func() {
		c.span.SetAttributes(attribute.Int("http.response.status_code", c.status))
		if c.status >= http.StatusInternalServerError {
			c.span.SetStatus(codes.Error, "")
		}
		c.span.End()
	}
}

// traceWait records the time in the queue, and in it the cold start if that is
// what the call waited for.
func (c *call) traceWait(tracer trace.Tracer, since time.Time, cold bool) {
	ctx, queue := tracer.Start(trace.ContextWithSpan(c.r.Context(), c.span), "queue", trace.WithTimestamp(since))
	if cold {
		c.span.SetAttributes(attribute.Bool("faas.coldstart", true))
		_, start := tracer.Start(ctx, "cold start", trace.WithTimestamp(since))
		start.End()
	}
	queue.End()
}

// traceForward starts the span of the call itself, and makes it the function's parent.
func (c *call) traceForward(tracer trace.Tracer, in *instance) (end func()) {
	ctx, span := tracer.Start(trace.ContextWithSpan(c.r.Context(), c.span), "call",
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("faas.instance", in.ID)))
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(c.r.Header))
	return func() { span.End() }
}

func (c *call) traceID() string {
	if c.span == nil {
		return ""
	}
	return c.span.SpanContext().TraceID().String()
}
