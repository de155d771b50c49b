package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

const (
	transferTimeout = 15 * time.Second
	transferPoll    = 50 * time.Millisecond
)

type clusterCmd struct {
	Status   clusterStatusCmd   `cmd:"" help:"Show the members, their roles and their lag."`
	Add      clusterAddCmd      `cmd:"" help:"Make a running node a member."`
	Remove   clusterRemoveCmd   `cmd:"" help:"End a node's membership."`
	Transfer clusterTransferCmd `cmd:"" help:"Hand the leadership over, and wait for the new leader."`
	Detach   clusterDetachCmd   `cmd:"" help:"Turn a stopped node's directory into a single broker's."`
}

func (*clusterCmd) Help() string {
	return `--url may name any node, or several.

Examples:

	spillway cluster status --url spillway://10.0.0.1,10.0.0.2,10.0.0.3
	spillway cluster add 4=10.0.0.4:7430
	spillway cluster transfer 4
	spillway cluster remove 1`
}

// withLeader runs f on a connection to the leader, whose status it is given.
func (a adminFlags) withLeader(ctx context.Context, f func(*client.Connection, client.ClusterStatus) error) error {
	return a.Broker.use(ctx, func(conn *client.Connection) error {
		status, err := conn.Cluster(ctx)
		if err != nil {
			return err
		}
		return f(conn, status)
	})
}

type clusterStatusCmd struct{ adminFlags }

func (c *clusterStatusCmd) Run(ctx context.Context, std *streams) error {
	err := c.withLeader(ctx, func(_ *client.Connection, status client.ClusterStatus) error {
		if c.JSON {
			return json.NewEncoder(std.out).Encode(status)
		}
		return printCluster(std.out, status)
	})
	if !errors.Is(err, client.ErrNotLeader) {
		return err
	}
	answers, several := errors.AsType[client.AddressErrors](err)
	if !several {
		answers = client.AddressErrors{addressIn(c.Broker.URL): codec.AsError(err)}
	}
	return cmp.Or(c.printAnswers(std.out, answers), errors.New("found no leader"))
}

// addressIn returns a URL without its scheme, login and parameters.
func addressIn(url string) string {
	url, _, _ = strings.Cut(url, "?")
	if _, rest, found := strings.Cut(url, "://"); found {
		url = rest
	}
	return url[strings.LastIndex(url, "@")+1:]
}

func (c *clusterStatusCmd) printAnswers(out io.Writer, answers client.AddressErrors) error {
	says := map[string]string{}
	for address, err := range answers {
		says[address] = err.Error()
	}
	if c.JSON {
		return json.NewEncoder(out).Encode(map[string]any{"leader": 0, "answers": says})
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ADDRESS\tANSWER")
	for _, address := range slices.Sorted(maps.Keys(says)) {
		fmt.Fprintf(table, "%s\t%s\n", cell(address), cell(says[address]))
	}
	return table.Flush()
}

func printCluster(out io.Writer, status client.ClusterStatus) error {
	mode := "synchronous"
	if status.Async {
		mode = "asynchronous, " + humanize.IBytes(uint64(status.AtRisk)) + " at risk"
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "node %d leads in term %d; %s\n\n", status.Leader, status.Term, mode)
	fmt.Fprintln(table, "NODE\tROLE\tCONNECTED\tLAG\tLAG-SIZE\tPEER-ADDRESS\tURLS")
	for _, m := range status.Members {
		fmt.Fprintf(table, "%d\t%s\t%t\t%d\t%s\t%s\t%s\n", m.Node, cell(m.Role), m.Connected, m.Lag,
			humanize.IBytes(uint64(m.LagBytes)), cell(m.Address), cell(strings.Join(m.URLs, " ")))
	}
	return table.Flush()
}

type clusterAddCmd struct {
	adminFlags
	Member string `arg:"" name:"id=host:port" help:"The node's number, and its address for peers."`
}

func (*clusterAddCmd) Help() string {
	return `Start the node first, on an empty directory, with the members and itself as --peers. It gets a vote once it has caught up.`
}

func (c *clusterAddCmd) Run(ctx context.Context, std *streams) error {
	node, address, err := parseMember(c.Member)
	if err != nil {
		return withStatus(exitUsage, err)
	}
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		if err := conn.AddNode(ctx, node, address); err != nil {
			return err
		}
		return c.report(std, fmt.Sprintf("added node %d; it gets a vote once it has caught up", node), map[string]any{"node": node, "added": true})
	})
}

type clusterRemoveCmd struct {
	adminFlags
	Node uint64 `arg:"" name:"id" help:"A node that is not the leader."`
}

func (c *clusterRemoveCmd) Run(ctx context.Context, std *streams) error {
	return c.withLeader(ctx, func(conn *client.Connection, status client.ClusterStatus) error {
		if !slices.ContainsFunc(status.Members, func(m codec.ClusterMember) bool { return m.Node == c.Node }) {
			return fmt.Errorf("node %d is not a member", c.Node)
		}
		if err := conn.RemoveNode(ctx, c.Node); err != nil {
			return err
		}
		return c.report(std, fmt.Sprint("removed node ", c.Node), map[string]any{"node": c.Node, "removed": true})
	})
}

type clusterTransferCmd struct {
	adminFlags
	Node uint64 `arg:"" optional:"" name:"id" help:"The next leader (default: the follower that lags least)."`
}

func (c *clusterTransferCmd) Run(ctx context.Context, std *streams) error {
	var before client.ClusterStatus
	err := c.withLeader(ctx, func(conn *client.Connection, status client.ClusterStatus) error {
		before = status
		return conn.TransferLeadership(ctx, c.Node)
	})
	if err != nil && !errors.Is(err, client.ErrUnconfirmed) { // the old leader may hang up before it answers
		return err
	}
	after := before
	if c.Node != before.Leader {
		if after, err = c.awaitLeader(ctx, before.Term); err != nil {
			return err
		}
		if after.Leader == before.Leader || c.Node != 0 && after.Leader != c.Node {
			return fmt.Errorf("the transfer failed, and node %d is the leader", after.Leader)
		}
	}
	return c.report(std, fmt.Sprintf("node %d is the leader", after.Leader), map[string]any{"leader": after.Leader, "term": after.Term})
}

// awaitLeader returns the status of the first leader to answer whose term is later than term.
func (c *clusterTransferCmd) awaitLeader(ctx context.Context, term uint64) (latest client.ClusterStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	for {
		err := c.withLeader(ctx, func(_ *client.Connection, status client.ClusterStatus) error {
			latest = status
			return nil
		})
		if latest.Term > term && latest.Role == codec.RoleLeader {
			return latest, nil
		}
		select {
		case <-time.After(transferPoll):
		case <-ctx.Done():
			return latest, fmt.Errorf("the transfer has begun, but no new leader has answered: %w", cmp.Or(err, ctx.Err()))
		}
	}
}

type clusterDetachCmd struct {
	Dir string `arg:"" help:"The data directory of a node that has stopped."`
}

func (*clusterDetachCmd) Help() string {
	return `This is the way out when most of a cluster is lost for good, and cannot be undone. The directory keeps all that this node has received, which may be less than the cluster has confirmed. The other nodes must never run again as they are.`
}

func (c *clusterDetachCmd) Run(std *streams) error {
	if err := spillway.Detach(c.Dir); errors.Is(err, spillway.ErrLocked) {
		return fmt.Errorf("%w; stop it first", err)
	} else if err != nil {
		return err
	}
	_, err := fmt.Fprintln(std.out, printable(fmt.Sprintf("detached %s; serve it without --node and --peers", c.Dir)))
	return err
}
