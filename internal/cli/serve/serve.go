// Package serve is the command `dyetrace serve`.
package serve

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/audit"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/serveconfig"
	"dyetrace/internal/server"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/logging"
	"dyetrace/internal/server/readyfile"
)

// Command returns `dyetrace serve`.
func Command() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the page that shows visitors what their connection reveals",
		Long: `Serve the page that shows visitors what their connection reveals.

By itself it runs in local mode, on loopback only. With --host it is a public
site on that name or address, with every test but that of DNS. With --domain it
is also the name server for that domain, and tests DNS too. A public site gets
its certificate from Let's Encrypt, which accepts their terms in your name.

Every flag is also a variable (--data-dir is DYETRACE_DATA_DIR) and a key in the
--config file. A flag wins over a variable, and a variable over the file.`,
		Example: `  dyetrace serve
  dyetrace serve --host 203.0.113.10
  dyetrace serve --domain leak.example.com
  dyetrace serve --offline --https localhost:0 --http off --stun off --ready-file ready.json`,
	}
	command.Flags().SortFlags = false
	flags := serveconfig.Declare(command.Flags())
	command.Args = flags.NoArguments
	command.RunE = func(command *cobra.Command, _ []string) error { return run(command, flags) }
	return command
}

func run(command *cobra.Command, flags *serveconfig.Flags) error {
	remarks := command.ErrOrStderr()
	config, err := flags.Config(remarks)
	if err != nil {
		return err
	}
	logOptions, err := flags.ReadLogging()
	if err != nil {
		return err
	}
	config.Auditor = audit.Machine
	config.Log = logging.New(remarks, logOptions)
	logging.Adopt(config.Log)
	output.SilenceQUIC()
	limitMemory(config.Caps.Heap)

	readyPath := flags.ReadyFile.String()
	if err := readyfile.Clear(readyPath); err != nil {
		return flags.ReadyFile.Invalid(err, "name a new file, in a folder that exists")
	}
	s, err := server.Open(config)
	if failed, ok := errors.AsType[*server.ListenError](err); ok {
		return exit.Usage(err, listenHint(failed, config))
	}
	if err != nil {
		return exit.Usage(err, "check the data folder, or choose another with --data-dir")
	}
	if err := readyfile.Write(readyPath, s, config); err != nil {
		return flags.ReadyFile.Invalid(err, "name a file that you may write")
	}
	defer readyfile.Withdraw(readyPath)

	// With a JSON log, every line on standard error has to be JSON.
	if logOptions.JSON {
		logStart(s, config)
	} else {
		_, _ = fmt.Fprintln(remarks, describeStart(s, config))
	}
	_, _ = fmt.Fprintln(command.OutOrStdout(), pageURL(s, config))
	if err := s.Run(command.Context()); err != nil {
		return exit.CouldNot(err, "start it again; a listener's socket failed")
	}
	return nil
}

// limitMemory has Go collect garbage more often as it nears the limit, unless the operator has set another.
func limitMemory(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// listenHint says what to do about a socket that could not be opened.
func listenHint(failed *server.ListenError, config server.Config) string {
	flag := "--" + failed.Service
	switch failed.Socket.Cause {
	case listen.InUse:
		return portInUseHint(failed, config)
	case listen.Forbidden:
		return "ports below 1024 need root or CAP_NET_BIND_SERVICE; grant that, or pass " + flag + " with a higher port"
	case listen.NoSuchAddress:
		return "this machine does not have that address; pass " + flag + " :PORT to listen on all of them"
	}
	return "pass " + flag + " with another HOST:PORT, or " + flag + " off"
}

func portInUseHint(failed *server.ListenError, config server.Config) string {
	flag := "--" + failed.Service
	address := failed.Socket.Address
	isWebPort := address.Port() == 80 || address.Port() == 443
	switch {
	case failed.Service == "dns" && address.Port() == 53:
		return "another name server holds the port; stop it, or have it listen on loopback only"
	case failed.Service == "https" && failed.Socket.Protocol == "UDP":
		return "QUIC shares the HTTPS port, and something else holds it; pass --quic HOST:PORT or --quic off"
	case failed.Service == "quic":
		return "a proxy's own HTTP/3 may hold the port; turn that off, or pass --quic HOST:PORT with another, or --quic off"
	case isWebPort && config.IsPublic() && len(config.Proxies.From) == 0:
		return "something else holds the port; stop it, pass " + flag + " HOST:PORT with another, " +
			"or stand behind that web server with --trusted-proxy (see hosting.md)"
	}
	return "something else holds the port; stop it, or pass " + flag + " HOST:PORT with another, or " + flag + " off"
}
