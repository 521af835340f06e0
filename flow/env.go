package flow

import (
	"log/slog"
	"slices"
)

// Env is what a source, operator or sink can know of the run that opens it. Its
// methods are safe for concurrent use.
type Env struct{ step *step }

// Step returns the step's name.
func (e Env) Step() string { return e.step.name }

// Logger returns the run's logger, with the step's name attached.
func (e Env) Logger() *slog.Logger { return e.step.log.logger }

// Stop stops the run, which returns err. It is for faults that belong to no one
// record, such as a lost authorization. Failures that follow are not handled:
// their records stay uncommitted.
func (e Env) Stop(err error) { e.step.stop(err) }

// Sources returns the [Reader.Info] of each source upstream of the step whose
// Info is an I. Sources[any] has an entry for every source, nil if it has no Info.
func (e Env) Sources[I any]() []I { return infosOf[I](e.step.sources) }

// ExactlyOnce reports whether a source upstream commits each record together with
// its outputs. An operator that uses [Scope.Pin], or keeps state that it could not
// drop with a revoked partition, must then refuse to open.
func (e Env) ExactlyOnce() bool {
	return slices.ContainsFunc(e.step.sources, func(source *step) bool { return source.exactlyOnce })
}

func infosOf[I any](sources []*step) []I {
	var infos []I
	_, all := any(&infos).(*[]any)
	for _, source := range sources {
		if info, ok := source.info.(I); ok || all {
			infos = append(infos, info)
		}
	}
	return infos
}
