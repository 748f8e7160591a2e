package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/remoting"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "Show who leads and who is behind",
		Description: `Shows the leader's view of each broker group. With no leader, it shows what each
node in --namesrv says of itself. LAG is in log entries, and ROUND TRIP is from the leader.
Exits with 3 if a group has no leader, and with 5 if a member is unreachable or not ready.

Example:
   keelmq status -n '10.0.0.1:9876;10.0.0.2:9876;10.0.0.3:9876'`,
		Flags:  clientFlags(&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "show it again each second until Ctrl-C"}),
		Before: wantArgs(0, 0),
		Action: connected(func(c *cli.Context, mq *client.Client) error {
			if c.Bool("watch") {
				return watchStatus(c, mq)
			}
			status := mq.Status(c.Context)
			for _, n := range status.NameServers {
				if errors.Is(n.Err, client.ErrAuthentication) && len(status.Groups) == 0 {
					return n.Err // the cluster is not down
				}
			}
			view := viewStatus(status)
			if err := show(c, view, view.String()); err != nil {
				return err
			}
			return view.verdict()
		}),
	}
}

func watchStatus(c *cli.Context, mq *client.Client) error {
	const clearScreen = "\x1b[H\x1b[2J"
	for tick := time.Tick(time.Second); ; {
		view := viewStatus(mq.Status(c.Context))
		if c.Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how a watch ends
		}
		headline := strings.Join(append([]string{view.Health}, view.Problems...), "; ")
		text := fmt.Sprintf("%s  %s\n%v\n", time.Now().Format(time.TimeOnly), printable(headline), view)
		if isTerminal(os.Stdout) {
			text = clearScreen + text
		}
		if err := show(c, view, text); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-c.Done():
		}
	}
}

// Values of statusView.Health.
const (
	healthy     = "healthy"
	degraded    = "degraded"
	unavailable = "unavailable"
)

type statusView struct {
	Health      string           `json:"health"`
	Problems    []string         `json:"problems"`
	Groups      []groupView      `json:"groups"`
	NameServers []nameServerView `json:"nameServers"`
}

type groupView struct {
	client.GroupStatus
	Error string `json:"error,omitempty"`
}

type nameServerView struct {
	client.NameServerStatus
	Error string `json:"error,omitempty"`
}

func errorText(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, client.ErrUnsupported):
		return "not a keelmq node"
	}
	return err.Error()
}

func viewStatus(status client.Status) statusView {
	v := statusView{Health: healthy, Problems: []string{}, Groups: []groupView{}}
	note := func(health, format string, args ...any) {
		if v.Health != unavailable {
			v.Health = health
		}
		v.Problems = append(v.Problems, fmt.Sprintf(format, args...))
	}
	for _, server := range status.NameServers {
		v.NameServers = append(v.NameServers, nameServerView{server, errorText(server.Err)})
	}
	if len(status.Groups) == 0 {
		note(unavailable, "no name server knows a leader")
	}
	for _, group := range status.Groups {
		v.Groups = append(v.Groups, groupView{group, errorText(group.Err)})
		if group.Leader == nil {
			if !errors.Is(group.Err, client.ErrUnsupported) || group.Addrs[remoting.MasterID] == "" {
				note(unavailable, "%s has no leader that answers", group.Name)
			}
			continue
		}
		if group.Leader.DiskFull != "" {
			note(degraded, "%s refuses sends: %s", group.Name, printable(group.Leader.DiskFull))
		}
		for _, m := range group.Leader.Members {
			switch {
			case m.Phase == remoting.PhaseUnreachable:
				note(degraded, "%s of %s is unreachable", m.Name, group.Name)
			case m.Phase == remoting.PhaseFull:
				note(degraded, "%s of %s takes no part, because its disk is full", m.Name, group.Name)
			case !m.Voter && !m.NonVoting:
				note(degraded, "%s of %s is still catching up", m.Name, group.Name)
			case m.Voter && !m.Ready:
				note(degraded, "%s of %s is not ready", m.Name, group.Name)
			}
			if m.ClockSkew().Abs() > remoting.MaxClockSkew {
				note(degraded, "in %s, %s", group.Name, describeSkew(m))
			}
		}
	}
	return v
}

func (v statusView) verdict() error {
	problems := errors.New(strings.Join(v.Problems, "; "))
	switch v.Health {
	case unavailable:
		return &failure{problems, exitUnavailable, "A group needs a majority of its members: start those that are down, and check that their peer ports reach each other."}
	case degraded:
		return &failure{problems, exitDegraded, "The cluster still serves. Check the member's process, disk, clock and network, and read its log."}
	}
	return nil
}

func (v statusView) String() string {
	var parts []string
	for _, group := range v.Groups {
		if group.Leader != nil {
			parts = append(parts, formatGroup(group.Leader))
		} else {
			parts = append(parts, printable(fmt.Sprintf("%s of %s at %s: %s",
				group.Name, group.Cluster, cmp.Or(group.Addrs[remoting.MasterID], "no address"), group.Error)))
		}
	}
	if v.Health == unavailable {
		t := newTable("NAME SERVER", "NODE", "ROLE", "TERM", "LEADER", "LAST INDEX", "APPLIED", "ERROR")
		for _, server := range v.NameServers {
			if n := server.Node; n != nil {
				t.row(server.Addr, n.Name, n.Role, n.Term, n.Leader, n.LastIndex, n.AppliedIndex, "")
			} else {
				t.row(server.Addr, "", "", "", "", "", "", server.Error)
			}
		}
		parts = append(parts, t.String())
	}
	return strings.Join(parts, "\n\n")
}

func formatGroup(leader *client.NodeStatus) string {
	t := newTable("NODE", "ROLE", "PHASE", "LAST INDEX", "LAG", "READY", "ROUND TRIP", "BROKER", "PEER", "DISK FREE")
	byName := func(a, b remoting.MemberStatus) int { return cmp.Compare(a.Name, b.Name) }
	for _, m := range slices.SortedFunc(slices.Values(leader.Members), byName) {
		role, last := remoting.RoleFollower, m.Match
		if m.Name == leader.Name {
			role, last = leader.Role, leader.LastIndex
		} else if m.NonVoting {
			role = "replica"
		} else if !m.Voter {
			role = "learner"
		}
		free := ""
		if m.DiskFree > 0 {
			free = humanize.IBytes(uint64(m.DiskFree))
		}
		ready := "no"
		if m.Ready {
			ready = "yes"
		}
		t.row(m.Name, role, m.Phase, last, m.Lag, ready, describeRoundTrip(m), m.BrokerAddr, m.PeerAddr, free)
	}
	title := fmt.Sprintf("%s of %s: %s leads in term %d", leader.BrokerName, leader.Cluster, leader.Leader, leader.Term)
	var text strings.Builder
	text.WriteString(printable(title) + "\n" + t.String())
	for _, m := range leader.Members {
		if m.ClockSkew().Abs() > remoting.MaxClockSkew {
			text.WriteString("\n" + printable(describeSkew(m)))
		}
	}
	if levels := describeLevels(leader.Members); levels != "" {
		text.WriteString("\n" + printable(levels))
	}
	return text.String()
}

func describeRoundTrip(m remoting.MemberStatus) string {
	if m.RoundTrip() == 0 || m.Phase == remoting.PhaseUnreachable {
		return ""
	}
	return fmt.Sprintf("%.2fms", m.RoundTrip().Seconds()*1000)
}

func describeSkew(m remoting.MemberStatus) string {
	side := "ahead of"
	if m.ClockSkew() < 0 {
		side = "behind"
	}
	return fmt.Sprintf("the clock of %s is skewed: %v %s the others'", m.Name, m.ClockSkew().Abs().Round(100*time.Millisecond), side)
}
