// Bench runs eddy and its peers in turns on the same work, checks their results, and
// prints medians, ratios and targets as Markdown. "make bench" runs it on a new
// Apache Kafka; the rows chain and stage need no broker.
//
// A turn's clock runs from the first record that reaches the handler until the last
// is finished, so it leaves out starting and joining the group. A JVM takes untimed
// turns first, and is kept for the whole row. A missed target is reported; only a
// contestant that fails, or whose results are wrong, makes the exit status 1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/eddy/eddy/bench/internal/program"
)

// childVariable is set in the process of a contestant.
const childVariable = "EDDY_BENCH_CONTESTANT"

func main() {
	var err error
	if os.Getenv(childVariable) != "" {
		err = serve()
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// serve awaits requests in the runtime's poller. A blocking read would keep one of the
// contestant's processors for up to 20 ms after each, which no JVM pays.
func serve() error {
	if err := syscall.SetNonblock(syscall.Stdin, true); err != nil {
		return err
	}
	return program.Serve(os.NewFile(uintptr(syscall.Stdin), "stdin"), os.Stdout)
}

type options struct {
	rows, only, skip                                     regexp.Regexp
	rounds                                               int
	scale                                                float64
	list, spoil                                          bool
	profile, plot, java, release, brokers, brokerVersion string
}

func parse(args []string, log io.Writer) (*options, error) {
	o := &options{brokers: os.Getenv("EDDY_TEST_BROKERS")}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(log)
	flags.TextVar(&o.rows, "rows", regexp.MustCompile(""), "run the rows whose names match this `regexp`")
	flags.TextVar(&o.only, "only", regexp.MustCompile(""), "run the contestants whose names match this `regexp`")
	flags.TextVar(&o.skip, "skip", regexp.MustCompile("^$"), "leave out the contestants whose names match this `regexp`, such as JVM")
	flags.IntVar(&o.rounds, "rounds", 3, "timed turns for each contestant")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the records and the warm-up by this `factor`; 0.02 is a smoke run")
	flags.BoolVar(&o.list, "list", false, "list the rows and their contestants")
	flags.BoolVar(&o.spoil, "spoil", false, "test the checks: spoil one record of the input, and fail if any results pass")
	flags.StringVar(&o.profile, "profile", "", "write CPU, allocation and peak heap profiles of eddy to this `directory`, from a turn that is not timed")
	flags.StringVar(&o.plot, "plot", "", "draw the storm's latency in this `file`, such as docs/images/retry-storm.svg")
	flags.StringVar(&o.java, "java", "", "the `directory` of the built Java peers; make sets it")
	flags.StringVar(&o.release, "release", "", "this `program`, built with the last release of eddy; make sets it")
	flags.StringVar(&o.brokerVersion, "broker-version", "not stated", "the broker, for the report; make sets it")
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; choose rows with -rows", flags.Arg(0))
	case o.rounds < 1:
		return nil, errors.New("-rounds must be at least 1")
	case !(o.scale > 0 && o.scale <= 100):
		return nil, errors.New("-scale must be above 0 and at most 100")
	}
	return o, nil
}

// choose returns the rows to run, each with only its chosen contestants.
func (o *options) choose() ([]row, error) {
	var chosen []row
	for _, r := range allRows() {
		all := r.contestants
		r.contestants = nil
		for _, c := range all {
			if o.rows.MatchString(r.name) && o.only.MatchString(c.name) && !o.skip.MatchString(c.name) {
				r.contestants = append(r.contestants, c)
			}
		}
		if len(r.contestants) > 0 {
			chosen = append(chosen, r)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no contestant matches -rows, -only and -skip; -list shows their names")
	}
	return chosen, nil
}

// prepare finds what is missing now, rather than after minutes of measuring.
func (o *options) prepare(rows []row) error {
	storm := false
	for _, r := range rows {
		storm = storm || r.name == stormRow
		if !r.inMemory && o.brokers == "" {
			return fmt.Errorf(`row %s needs a broker: use "make bench", or set EDDY_TEST_BROKERS`, r.name)
		}
		for _, c := range r.contestants {
			if c.jvm != "" && o.java == "" {
				return fmt.Errorf(`%s needs the Java peers: use "make bench", or -skip JVM`, c.name)
			}
			if c.release && o.release == "" {
				return fmt.Errorf(`%s needs a build with the release: use "make bench", or -skip release`, c.name)
			}
		}
	}
	if o.plot != "" && !storm {
		return errors.New("-plot draws the row storm, which is not chosen")
	}
	if o.profile != "" {
		return os.MkdirAll(o.profile, 0o750)
	}
	return nil
}

func run(ctx context.Context, args []string, out, log io.Writer) error {
	o, err := parse(args, log)
	if err != nil {
		return err
	}
	rows, err := o.choose()
	if err != nil {
		return err
	}
	if o.list {
		printList(out, rows)
		return nil
	}
	if err := o.prepare(rows); err != nil {
		return err
	}
	if err := printEnvironment(out, o); err != nil {
		return err
	}
	start := time.Now()
	var outcomes []outcome
	var failures []error
	for _, r := range rows {
		result, err := contest(ctx, o, r, log)
		if err != nil {
			return err
		}
		printRow(out, result)
		outcomes, failures = append(outcomes, result), append(failures, result.failure(o.spoil))
		if r.name == stormRow && o.plot != "" {
			failures = append(failures, plotStorm(o.plot, result))
		}
	}
	printTargets(out, outcomes)
	fmt.Fprintf(out, "\nThe run took %v.\n", time.Since(start).Round(time.Second))
	return errors.Join(failures...)
}
