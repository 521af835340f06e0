package flow

import "context"

// A processor is the typed side of a stage: what to call, and where results go.
type processor[T, U any] struct {
	// One of these three is set, unless the stage makes bulk calls.
	call func(context.Context, T) (U, error)
	do   func(context.Context, T) error
	send func(context.Context, T, func(error)) error

	emit func(*element[T, U])
}

// An effect is a processor that has no results.
type effect[T any] = processor[T, struct{}]

// passResults connects a stage that emits what its calls return.
func passResults[T, U any](st *step, stage *stage, p *processor[T, U]) {
	out := newPort[U](st)
	p.emit = func(t *element[T, U]) { out.emit(t.scope, t.result) }
	p.feed(st, stage)
}

// passInputs connects a stage that emits the elements that it was given.
func passInputs[T any](st *step, stage *stage, p *effect[T]) *port[T] {
	out := newPort[T](st)
	p.emit = func(t *element[T, struct{}]) { out.emit(t.scope, t.in) }
	p.feed(st, stage)
	return out
}

func (p *processor[T, U]) feed(st *step, stage *stage) {
	listen(st.inputs[0], func(scope Scope, v T) {
		t, reused := stage.spares.take().(*element[T, U])
		if !reused {
			t = p.newElement(stage.async)
		}
		t.scope, t.in = scope, v
		if !stage.submit(&t.job) {
			discard(scope)
		}
	})
}

// element is the task of a stage that has a processor.
type element[T, U any] struct {
	job
	processor *processor[T, U]
	result    U
	in        T
}

func (p *processor[T, U]) newElement(async bool) (t *element[T, U]) {
	if async {
		both := new(struct {
			delivery delivery
			element  element[T, U]
		})
		t = &both.element
		t.delivery = &both.delivery
	} else {
		t = new(element[T, U])
	}
	t.task, t.processor = t, p
	return t
}

func (t *element[T, U]) input() any { return t.in }

func (t *element[T, U]) reset() {
	p := t.processor
	*t = element[T, U]{}
	t.task, t.processor = t, p
}

func (t *element[T, U]) attempt(ctx context.Context, confirm func(error)) (err error) {
	switch p := t.processor; {
	case p.call != nil:
		t.result, err = p.call(ctx, t.in)
		return err
	case p.do != nil:
		return p.do(ctx, t.in)
	default:
		return p.send(ctx, t.in, confirm)
	}
}

func (t *element[T, U]) conclude(st *step) {
	switch t.fate {
	case succeeded:
		t.processor.emit(t)
	case givenUp:
		st.fail(t.scope, t.in, t.err, max(1, t.attempts))
	default:
		discard(t.scope)
	}
}
