// Command spillway is the broker, its command-line client and its load generator.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

type commands struct {
	Serve       serveCmd       `cmd:"" help:"Run a broker."`
	Send        sendCmd        `cmd:"" help:"Send messages, and wait until the broker has confirmed them."`
	Receive     receiveCmd     `cmd:"" help:"Take messages, and print one per line."`
	Browse      browseCmd      `cmd:"" help:"Print a queue's messages without taking them."`
	Ls          lsCmd          `cmd:"" help:"List queues, topics and subscriptions."`
	Purge       purgeCmd       `cmd:"" help:"Drop the messages that wait in a queue or topic."`
	Delete      deleteCmd      `cmd:"" help:"Remove a queue or topic, with its messages."`
	Requeue     requeueCmd     `cmd:"" help:"Send dead letters back to where they came from."`
	Unsubscribe unsubscribeCmd `cmd:"" help:"Remove a durable subscription, with its messages."`
	Backup      backupCmd      `cmd:"" help:"Copy a running broker's messages to a new data directory."`
	Check       checkCmd       `cmd:"" help:"Verify a data directory, and salvage a damaged one."`
	Cluster     clusterCmd     `cmd:"" help:"Show or change a cluster."`
	Load        loadCmd        `cmd:"" help:"Run a load scenario and audit every message."`
	Compare     compareCmd     `cmd:"" help:"Run one scenario against several brokers."`
	Report      reportCmd      `cmd:"" help:"Turn saved results into a report, merge them, or find regressions."`
	Passwd      passwdCmd      `cmd:"" help:"Hash a password for the config file."`
	Completion  completionCmd  `cmd:"" help:"Print the completions for a shell."`
	Version     versionCmd     `cmd:"" help:"Print the version."`
}

const description = `Spillway is a message broker that absorbs a burst, keeps every message, and lets consumers drain it at their own pace.

Examples:

	spillway load                       watch a flash sale on a broker of its own
	spillway serve                      run a broker on 127.0.0.1:7420
	spillway send orders hello
	spillway receive orders --count 1`

// streams keeps data (out) apart from progress and logs (err).
type streams struct {
	in       io.Reader
	out, err io.Writer
	hangups  chan os.Signal // only for serve
}

// Exit statuses, beside 0.
const (
	exitFailure = 1
	exitUsage   = 2
	exitBroken  = 3 // a load run broke a threshold or its audit
)

type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func withStatus(status int, err error) error { return statusError{err, status} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// A pipe whose reader has gone is then a failed write, not the end of the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	std := &streams{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	if len(os.Args) > 1 && os.Args[1] == "serve" { // before its config file is read
		std.hangups = make(chan os.Signal, 1)
		signal.Notify(std.hangups, syscall.SIGHUP)
	}
	if err := run(ctx, os.Args[1:], std); err != nil {
		fmt.Fprintln(std.err, "spillway:", errorLine(err))
		os.Exit(exitStatus(err))
	}
}

func newParser(ctx context.Context, into *commands, std *streams) *kong.Kong {
	return kong.Must(into,
		kong.Name("spillway"),
		kong.Description(description),
		kong.Writers(std.out, std.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{
			"url":      client.DefaultURL,
			"dest":     "queue://NAME, topic://NAME, or a queue's bare name.",
			"selector": "Only the messages that match, such as \"region = 'eu' AND total > 100\".",
		},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(std),
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeVerbatim)),
		kong.KindMapper(reflect.Bool, boolMapper{}),
		kong.TypeMapper(reflect.TypeFor[anyDestination](), kong.MapperFunc(decodeVerbatim)),
		kong.TypeMapper(reflect.TypeFor[oneDestination](), kong.MapperFunc(decodeVerbatim)),
	)
}

// login is the part of a URL that may hold a password. A mistyped command can
// put a URL in any error.
var login = regexp.MustCompile(`://\S*@`)

func errorLine(err error) string {
	return printable(login.ReplaceAllString(strings.ReplaceAll(err.Error(), "\n", "; "), "://xxxxx@"))
}

// withoutLogins hides those that only an argument's bounds give away: one with a space, or in a URL without a scheme.
func withoutLogins(text string, args []string) string {
	for _, arg := range args {
		if _, rest, hasScheme := strings.Cut(arg, "://"); hasScheme {
			arg = rest
		}
		if login := arg[:strings.LastIndex(arg, "@")+1]; strings.Contains(login, ":") {
			text = strings.ReplaceAll(text, login, "xxxxx@")
		}
	}
	return text
}

// withoutSecret replaces the errors that quote a cluster's secret which starts with a dash, or has a space.
func withoutSecret(text string, args []string) string {
	at := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--cluster-secret") })
	if at >= 0 && (strings.HasPrefix(text, "--cluster-secret:") || strings.HasPrefix(text, "unexpected argument")) {
		return "an argument is out of place, and is not shown as it may be a secret; write --cluster-secret='TEXT', or set SPILLWAY_CLUSTER_SECRET"
	}
	return text
}

func run(ctx context.Context, args []string, std *streams) error {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args[0] = "version"
	}
	command, err := newParser(ctx, new(commands), std).Parse(args)
	if err != nil {
		help := "spillway"
		if parseErr, ok := errors.AsType[*kong.ParseError](err); ok && parseErr.Context.Selected() != nil {
			help = parseErr.Context.Selected().FullPath()
		}
		return withStatus(exitUsage, fmt.Errorf("%s (see %s --help)", withoutSecret(withoutLogins(err.Error(), args), args), help))
	}
	return command.Run()
}

func exitStatus(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	if errors.Is(err, client.ErrInvalidSelector) {
		return exitUsage
	}
	return exitFailure
}

type versionCmd struct{}

func (versionCmd) Run(std *streams) error {
	_, err := fmt.Fprintf(std.out, "spillway %s (protocol %d, %s, %s/%s)\n", version(), codec.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func version() string { return spillway.Version() }
