package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eddy/eddy/cmd/eddy/internal/console"
)

func addListenFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("listen", "127.0.0.1:8642", "the console's `address`")
}

func consoleCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console [TOPIC...]",
		Short: "Serve the web console",
		Long: `Serve the web console for the given dead-letter topics, or for every topic whose
name ends in .DLQ, -dlt or the like. The pending backlog is at /metrics.

An address other than loopback needs a token in $EDDY_CONSOLE_TOKEN. A browser
asks for it as the password. The console speaks plain HTTP, so put TLS in front.`,
		Example: `  eddy console -b kafka:9092
  EDDY_CONSOLE_TOKEN=... eddy console orders.DLQ --read-only --listen :8642`,
		ValidArgsFunction: conn.completeTopic(0),
	}
	var config console.Config
	listen := addListenFlag(cmd)
	cmd.Flags().BoolVar(&config.ReadOnly, "read-only", false, "allow no replay or discard")
	cmd.Flags().StringArrayVar(&config.Groups, "group", nil, "show this `group`'s lag even if no dead letter names it; may be repeated")
	cmd.Flags().StringArrayVar(&config.Access.Hosts, "allow-host", nil, "a host `name` that the console is reached by; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, topics []string) (err error) {
		config.Topics = topics
		if config.Cluster, err = conn.cluster(); err != nil {
			return err
		}
		listener, err := listenForConsole(&config.Access, *listen)
		if err != nil {
			return err
		}
		defer listener.Close()
		return serveConsole(cmd.Context(), cmd, config, listener)
	}
	return cmd
}

// listenForConsole completes access with the token and the address's host.
func listenForConsole(access *console.Access, address string) (net.Listener, error) {
	access.Token = strings.TrimSpace(os.Getenv("EDDY_CONSOLE_TOKEN"))
	listener, err := access.Listen(address)
	if host, _, _ := net.SplitHostPort(address); host != "" {
		access.Hosts = append(access.Hosts, host)
	}
	return listener, err
}

// serveConsole serves until ctx ends, which is no error.
func serveConsole(ctx context.Context, cmd *cobra.Command, config console.Config, listener net.Listener) error {
	handler, err := console.New(ctx, config)
	if err != nil {
		return err
	}
	defer handler.Close()
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	fmt.Fprintf(cmd.OutOrStdout(), "The console is at http://%s\nPress Ctrl-C to stop.\n", listener.Addr())
	select {
	case err = <-served:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = server.Shutdown(grace) // only a stalled browser can outlast it
	return err
}
