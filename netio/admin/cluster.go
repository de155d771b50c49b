package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// clusterOf returns nil for a single node.
func clusterOf(e *engine.Engine) *codec.ClusterStatus {
	if e.Cluster() == nil {
		return nil
	}
	status := e.Cluster().Status()
	status.Members = append([]codec.ClusterMember{}, status.Members...) // no list is null
	for i := range status.Members {
		status.Members[i].URLs = append([]string{}, status.Members[i].URLs...)
	}
	return &status
}

// standing is what anyone may know of a node's place in its cluster.
type standing struct {
	Role     string `json:"role"`
	Leader   uint64 `json:"leader"`
	CaughtUp bool   `json:"caught_up"`
}

func standingOf(e *engine.Engine) *standing {
	status := clusterOf(e)
	if status == nil {
		return nil
	}
	return &standing{status.Role, status.Leader, status.CaughtUp}
}

// ready counts a single node as its own leader.
func (s *standing) ready(onlyLeader bool) bool {
	return s == nil || s.Role == codec.RoleLeader || !onlyLeader && s.Role == codec.RoleFollower && s.CaughtUp
}

func (q *request) clusterReadings() (r readings) {
	status := clusterOf(q.engine)
	if status == nil {
		return nil
	}
	add := func(desc *prometheus.Desc, value float64, labels ...string) {
		r = append(r, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
	}
	role := metricName{"cluster_role", "1 for this node's role, and 0 for the others."}.desc("role")
	for _, each := range [...]string{codec.RoleLeader, codec.RoleFollower, codec.RoleLearner, codec.RoleCandidate, codec.RoleJoining} {
		add(role, oneIf(each == status.Role), each)
	}
	add(metricName{"cluster_term", "Raft's term, which each election raises."}.desc(), float64(status.Term))
	add(metricName{"cluster_leader", "The number of the leader, or 0 while this node knows of none."}.desc(), float64(status.Leader))
	add(metricName{"cluster_at_risk_bytes", "What an asynchronous leader has confirmed and no majority has yet. A failover can lose it."}.desc(), float64(status.AtRisk))

	// A node that is being replaced is a member twice, and its new self comes last.
	members := map[string]codec.ClusterMember{}
	for _, m := range status.Members {
		members[strconv.FormatUint(m.Node, 10)] = m
	}
	for node, m := range members {
		add(metricName{"cluster_member_connected", "1 if this node reaches the member."}.desc("member"), oneIf(m.Connected), node)
		if status.Role == codec.RoleLeader {
			add(metricName{"cluster_member_lag_entries", "Entries of the leader's log that the member lacks."}.desc("member"), float64(m.Lag), node)
			add(metricName{"cluster_member_lag_bytes", "About the size of those entries."}.desc("member"), float64(m.LagBytes), node)
		}
	}
	return r
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
