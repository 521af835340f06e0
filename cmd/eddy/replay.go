package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/eddy/eddy/cmd/eddy/internal/show"
	"github.com/eddy/eddy/cmd/eddy/internal/triage"
	"github.com/eddy/eddy/kafka/deadletter"
)

// A change is a replay or discard, as its flags describe it.
type change struct {
	triage.Order
	*consent
	query      *triage.Query
	all        bool
	verb, past string

	valueFile string
	raw       bool
}

func (c *change) attach(cmd *cobra.Command, conn *connection) {
	c.query = addFilterFlags(cmd)
	cmd.Flags().BoolVar(&c.all, "all", false, "every pending dead letter")
	c.consent = addConsentFlags(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.MinimumNArgs(1), conn.completeTopic(0)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.prepare(cmd, conn, args); err != nil {
			return err
		}
		return c.carryOut(cmd)
	}
}

func replayCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay TOPIC [POSITION...]",
		Short: "Send dead letters to their origin again",
		Long: `Send dead letters to their origin topic and partition again, with retry state
cleared. Each is marked for the group that failed, so that other groups' eddy
consumers skip it; any other consumer will process it again.

What was sent is recorded in TOPIC.replay-log. An interrupted replay can be run
again, and sends only what is left. Nothing is deleted from TOPIC.`,
		Example: `  eddy dlq replay orders.DLQ --cause 3f2a9c01b7 --rate 100
  eddy dlq replay orders.DLQ 2@42 --value-file order.json --reason "added the customer"
  eddy dlq replay orders.DLQ --all --to refunds --dry-run`,
	}
	c := &change{verb: "replay", past: "Replayed"}
	c.attach(cmd, conn)
	flags := cmd.Flags()
	flags.StringVar(&c.Options.To, "to", "", "write to this `topic` instead of the origin")
	flags.StringVar(&c.valueFile, "value-file", "", "send one dead letter with the repaired value in this `file`")
	flags.BoolVar(&c.raw, "raw", false, "send the file's exact bytes, unchecked")
	flags.StringArrayVar(&c.Options.DropHeaders, "drop-header", nil, "leave out the header with this `name`; may be repeated")
	flags.StringVar(&c.Options.Group, "for-group", "", "mark the records for this `group` instead of the one that failed")
	flags.BoolVar(&c.Options.AllGroups, "all-groups", false, "leave out the mark, so that every group processes the records")
	flags.Float64Var(&c.Options.Rate, "rate", 0, "send at most `n` records a second (default no limit)")
	flags.IntVar(&c.Options.MaxReplays, "max-replays", 3, "leave a dead letter that `n` replays have led to")
	cmd.MarkFlagsMutuallyExclusive("for-group", "all-groups")
	return cmd
}

func discardCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard TOPIC [POSITION...]",
		Short: "Mark dead letters as needing no replay",
		Long: `Mark dead letters as needing no replay, so that they are no longer pending.
They stay in the topic, and "replay --state discarded" can still send them.`,
		Example: `  eddy dlq discard orders.DLQ --cause 3f2a9c01b7 --reason "test orders"`,
	}
	c := &change{verb: "discard", past: "Discarded"}
	c.Discard = true
	c.attach(cmd, conn)
	return cmd
}

func (c *change) prepare(cmd *cobra.Command, conn *connection, args []string) error {
	topic, filter, err := parseSelection(cmd, args, c.query)
	switch narrowed := len(filter.At) > 0 || c.query.Narrows(); {
	case err != nil:
		return err
	case !narrowed && !c.all:
		return usagef("say what to %s: positions such as 2@42, a filter such as --cause, or --all", c.verb)
	case narrowed && c.all:
		return usagef("--all contradicts a position or a filter; leave one out")
	case c.valueFile != "" && len(filter.At) != 1:
		return usagef("--value-file is for one dead letter; give its position, such as 2@42")
	case c.raw && c.valueFile == "":
		return usagef("--raw needs --value-file")
	case !c.Discard && c.Options.MaxReplays < 1:
		return usagef("--max-replays must be 1 or more")
	}
	c.Filter, c.Options.Reason = filter, c.reason
	if c.Queue, err = conn.open(cmd.Context(), topic); err != nil || c.valueFile == "" {
		return err
	}
	for l, err := range c.Queue.Letters(cmd.Context(), deadletter.Filter{At: filter.At, States: triage.AllStates}) {
		if err != nil {
			return err
		}
		if c.Options.Value, err = readRepair(c.valueFile, l.Record.Value, c.raw); err != nil {
			return fmt.Errorf("--value-file: %w", err)
		}
	}
	return nil
}

func readRepair(path string, original []byte, raw bool) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	value, err := io.ReadAll(io.LimitReader(f, triage.MaxValue+1))
	switch {
	case err != nil:
		return nil, err
	case len(value) > triage.MaxValue:
		return nil, errors.New("it is over 16 MiB, too large for a record; check the path")
	case raw:
		return value, nil
	case !show.IsText(original):
		return nil, errors.New("the dead letter's value is binary; pass --raw to send the file's exact bytes")
	}
	if value, err = triage.Repair(original, value); err != nil {
		return nil, fmt.Errorf("%w, or pass --raw to send the file's exact bytes", err)
	}
	return value, nil
}

func (c *change) carryOut(cmd *cobra.Command) error {
	out := cmd.OutOrStdout()
	plan, err := c.run(cmd, true, "Counting", -1)
	if err != nil {
		return err
	}
	if plan.Done+plan.Left == 0 {
		fmt.Fprintf(out, "Nothing to %s: no dead letter matches (state: %s).\n", c.verb, cmp.Or(c.query.State, "pending"))
		return nil
	}
	fmt.Fprintf(out, "To %s: %s\n", c.verb, show.Letters(plan.Done))
	printLines(out, "  ", plan.Routes)
	if c.Options.Value != nil {
		fmt.Fprintf(out, "  with the value %s\n", show.Bytes(c.Options.Value, 2000))
	}
	left := printLeft(out, plan)
	printLines(cmd.ErrOrStderr(), "Warning: ", plan.Warnings)
	if c.dryRun || plan.Done == 0 {
		fmt.Fprintln(out, "Nothing was changed.")
		return left
	}
	if err := c.ask(cmd); err != nil {
		return err
	}
	done, err := c.run(cmd, false, "Writing", plan.Done+plan.Left)
	fmt.Fprintf(out, "%s %s.\n", c.past, show.Letters(done.Done))
	if done.Left != plan.Left {
		left = printLeft(out, done)
	}
	if err != nil {
		cmd.PrintErrln("Run the same command again for the rest.")
		return err
	}
	return left
}

func (c *change) run(cmd *cobra.Command, dryRun bool, what string, total int) (triage.Tally, error) {
	step, finish := progress(cmd, what, total)
	defer finish()
	return c.Run(cmd.Context(), dryRun, step)
}

func printLeft(w io.Writer, t triage.Tally) error {
	if t.Left == 0 {
		return nil
	}
	fmt.Fprintf(w, "Left out: %s\n", show.Letters(t.Left))
	printLines(w, "  ", t.Refusals)
	return errLeft
}
