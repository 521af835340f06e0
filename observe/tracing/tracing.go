// Package tracing makes OpenTelemetry spans: one for each record, and within it one
// for each attempt of a stage, sink or failure handler.
//
// A Kafka record's span continues the trace in its headers, and links to the span there.
// The Kafka sinks write their own span into the headers of outputs, retry records and dead
// letters. A step's context holds its attempt's span.
// Keys and values are never recorded.
package tracing

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/internal/link"
	"github.com/eddy/eddy/internal/wire/headers"
	"github.com/eddy/eddy/kafka"
	"github.com/eddy/eddy/observe/internal/inspect"
)

const (
	scopeName = "github.com/eddy/eddy/observe/tracing"
	// maxLinks is what an SDK keeps by default.
	maxLinks = 128

	keyRecord   = attribute.Key("eddy.record")
	keyDelivery = attribute.Key("eddy.delivery")
	keyStep     = attribute.Key("eddy.step")
	keyAttempt  = attribute.Key("eddy.attempt")
	keyOutcome  = attribute.Key("eddy.outcome")
)

// An Option configures [New].
type Option struct{ apply func(*observer) }

// Provider sets where spans go. The default, also for nil, is the global provider,
// which records nothing until one is set; the context is passed on all the same.
func Provider(provider trace.TracerProvider) Option {
	return Option{func(o *observer) { o.provider = provider }}
}

// Propagator sets how a trace is read from and written to headers. The default, also
// for nil, is W3C trace context and baggage.
func Propagator(propagator propagation.TextMapPropagator) Option {
	return Option{func(o *observer) { o.propagator = propagator }}
}

// New returns an observer that traces the runs it is given to. A record with no valid
// trace in its headers starts one.
func New(opts ...Option) flow.Observer {
	var o observer
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	if o.provider == nil {
		o.provider = otel.GetTracerProvider()
	}
	if o.propagator == nil {
		o.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	return o
}

type observer struct {
	provider   trace.TracerProvider
	propagator propagation.TextMapPropagator
}

func (o observer) Observe(p flow.Pipeline) flow.Hooks {
	t := &tracer{
		Tracer:     o.provider.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: o.propagator, sources: sourceServers(p), sinks: map[string][]attribute.KeyValue{},
	}
	for _, stage := range p.Stages(0) {
		if sink, _ := stage.Info.(link.Sink); sink.Brokers != "" {
			t.sinks[stage.Step] = server(sink.Brokers)
		}
	}
	for _, source := range p.Sources[*link.Source]() {
		source.StampShuffled = t.stampShuffled
	}
	return flow.Hooks{Record: t.record, Shuffled: t.shuffled, Attempt: t.attempt, Failed: t.failed}
}

// A tracer traces one run.
type tracer struct {
	trace.Tracer
	propagator propagation.TextMapPropagator
	// The attributes of the Kafka servers: of sources by group, and of sinks by step.
	sources, sinks map[string][]attribute.KeyValue
}

// recordSpan is kept with a record, so that a batch can link to its members.
type recordSpan struct{ trace.SpanContext }

// inRecord marks the contexts that derive from a record's span.
type inRecord struct{}

func (t *tracer) record(ctx context.Context, scope flow.Scope) (context.Context, func(flow.Outcome)) {
	// A span around Run would otherwise gather every record into one endless trace.
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	from, kind := scope.Partition().String(), trace.SpanKindInternal
	attrs := []attribute.KeyValue{keyRecord.String(scope.String())}
	var links []trace.Link
	if r, ok := scope.OriginAs[kafka.Record](); ok && r.Group != "" {
		// A record from a retry topic shows its first delivery; its partition has the truth.
		var partition string
		from, partition, _ = strings.Cut(strings.TrimSuffix(from, "]"), "[")
		ctx, kind = t.propagator.Extract(ctx, &carrier{r.Headers}), trace.SpanKindConsumer
		attrs = append(attrs,
			semconv.MessagingSystemKafka, semconv.MessagingOperationTypeProcess, semconv.MessagingOperationName("process"),
			semconv.MessagingDestinationName(from), semconv.MessagingDestinationPartitionID(partition),
			semconv.MessagingKafkaOffsetKey.Int64(scope.Position()), semconv.MessagingConsumerGroupName(r.Group),
			keyDelivery.Int(r.Delivery))
		if attrs = append(attrs, t.sources[r.Group]...); r.Value == nil {
			attrs = append(attrs, semconv.MessagingKafkaMessageTombstone(true))
		}
		if producer := trace.SpanContextFromContext(ctx); producer.IsValid() {
			links = []trace.Link{{SpanContext: producer}}
		}
	}
	return t.begin(ctx, scope, "process "+from, trace.WithSpanKind(kind), trace.WithAttributes(attrs...), trace.WithLinks(links...))
}

// shuffled goes on within the record's span. It is no consumer's, or the record would count twice.
func (t *tracer) shuffled(ctx context.Context, scope flow.Scope) (context.Context, func(flow.Outcome)) {
	r, ok := scope.OriginAs[kafka.Record]()
	if !ok {
		return ctx, nil
	}
	ctx = t.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), &carrier{r.Headers})
	return t.begin(ctx, scope, "continue "+r.Topic, trace.WithAttributes(keyRecord.String(scope.String())))
}

func (t *tracer) stampShuffled(scope flow.Scope, hs []kafka.Header) []kafka.Header {
	c := carrier{hs}
	t.propagator.Inject(trace.ContextWithSpanContext(context.Background(), scope.Local[recordSpan]().SpanContext), &c)
	return c.headers
}

// begin starts the span that lasts until the scope's work has ended.
func (t *tracer) begin(ctx context.Context, scope flow.Scope, name string, opts ...trace.SpanStartOption) (context.Context, func(flow.Outcome)) {
	ctx, span := t.Start(ctx, name, opts...)
	scope.Local[recordSpan]().SpanContext = span.SpanContext()
	return context.WithValue(ctx, inRecord{}, t), func(o flow.Outcome) {
		if !o.Settled {
			span.SetAttributes(keyOutcome.String("interrupted"))
		}
		span.End()
	}
}

func (t *tracer) attempt(ctx context.Context, step string) (context.Context, func(error)) {
	kind, attrs := trace.SpanKindInternal, []attribute.KeyValue{keyStep.String(step), keyAttempt.Int(flow.Attempt(ctx))}
	if server, toKafka := t.sinks[step]; toKafka {
		ctx, kind = link.WithStamper(ctx, t.stamp), trace.SpanKindProducer
		attrs = append(attrs, semconv.MessagingSystemKafka, semconv.MessagingOperationTypeSend, semconv.MessagingOperationName("send"))
		attrs = append(attrs, server...)
	}
	var links []trace.Link
	if scope, _ := flow.ScopeOf(ctx); ctx.Value(inRecord{}) != t {
		// A batch or a window's result is in no one record's trace.
		ctx, links = trace.ContextWithSpanContext(ctx, trace.SpanContext{}), linksTo(scope)
	}
	ctx, span := t.Start(ctx, step, trace.WithSpanKind(kind), trace.WithAttributes(attrs...), trace.WithLinks(links...))
	return ctx, func(err error) {
		if errors.Is(err, flow.ErrDecline) {
			span.SetAttributes(keyOutcome.String("declined"))
		} else if err != nil {
			markFailed(span, err)
		}
		span.End()
	}
}

func linksTo(scope flow.Scope) (links []trace.Link) {
	for member := range scope.Members() {
		if span := member.Local[recordSpan](); span.IsValid() {
			links = append(links, trace.Link{SpanContext: span.SpanContext})
		}
		if len(links) == maxLinks {
			break
		}
	}
	return links
}

// stamp is called once a sink knows its topic, which for a handler depends on the record.
func (t *tracer) stamp(ctx context.Context, r kafka.Record) []kafka.Header {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetName("send " + r.Topic)
		span.SetAttributes(semconv.MessagingDestinationName(r.Topic))
		if r.Value == nil {
			span.SetAttributes(semconv.MessagingKafkaMessageTombstone(true))
		}
	}
	c := carrier{r.Headers}
	t.propagator.Inject(ctx, &c)
	return c.headers
}

func (t *tracer) failed(ctx context.Context, f flow.Failure) {
	if span := trace.SpanFromContext(ctx); ctx.Value(inRecord{}) == t {
		span.AddEvent("gave up", trace.WithAttributes(keyStep.String(f.Step), keyAttempt.Int(f.Attempts)))
		markFailed(span, f.Err)
	}
}

func markFailed(span trace.Span, err error) {
	if span.IsRecording() {
		span.SetAttributes(semconv.ErrorTypeKey.String(headers.CauseClass(err)))
		span.SetStatus(codes.Error, inspect.Message(err))
	}
}
