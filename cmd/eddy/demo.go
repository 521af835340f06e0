package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/eddy/eddy/cmd/eddy/internal/console"
	"github.com/eddy/eddy/cmd/eddy/internal/demo"
	"github.com/eddy/eddy/flow"
	"github.com/eddy/eddy/kafka/kafkatest"
	"github.com/eddy/eddy/observe/server"
)

const demoGuide = `A made-up shop is billing orders on an embedded broker, and some orders fail.
Nothing is saved. In another terminal, try:

  export EDDY_BROKERS=%s EDDY_CONTROL_TOKEN=%s
  eddy dlq summary orders.DLQ
  eddy dlq replay orders.DLQ --text "timed out"
  eddy lag billing --watch
  eddy status %s

`

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try the console on an embedded broker with a failing pipeline",
		Long: `Start an embedded broker, a pipeline that fails on some made-up orders, and the
console. It needs no Kafka, and saves nothing.`,
		Args: cobra.NoArgs,
	}
	listen := addListenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := refuseConnectionFlags(cmd, "the demo has a broker of its own"); err != nil {
			return err
		}
		var access console.Access
		listener, err := listenForConsole(&access, *listen)
		if err != nil {
			return err
		}
		defer listener.Close()
		broker, err := kafkatest.Start()
		if err != nil {
			return err
		}
		defer broker.Close()
		cluster := broker.Cluster()
		if err := demo.Prepare(cmd.Context(), cluster); err != nil {
			return err
		}
		token := rand.Text()
		status, err := server.Listen("shop", "127.0.0.1:0", server.Controls(token))
		if err != nil {
			return err
		}
		defer status.Close()
		fmt.Fprintf(cmd.OutOrStdout(), demoGuide, cluster.Brokers, token, status.Addr())

		parts, ctx := errgroup.WithContext(cmd.Context())
		parts.Go(func() error {
			if err := demo.Run(ctx, cluster, status.Observe(), flow.Logger(slog.New(slog.DiscardHandler))); !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		})
		parts.Go(func() error {
			return serveConsole(ctx, cmd, console.Config{Cluster: cluster, Topics: []string{demo.DeadLetters}, Access: access}, listener)
		})
		return parts.Wait()
	}
	return cmd
}
