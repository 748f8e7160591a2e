package node

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// metrics returns a registry of this node's own, since one process may run many.
func (n *Node) metrics() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// As in RocketMQ, node_id is the broker name, which a group's members share.
	labels := prometheus.Labels{"cluster": n.opts.ClusterName, "node_type": "broker", "node_id": n.opts.BrokerName}
	prometheus.WrapRegistererWith(labels, registry).MustRegister(n.core.Collector(), n.broker.Collector(), n.group.Collector(), n.refusals())
	prometheus.WrapRegistererWith(labels, registry).MustRegister(n.connections.Collectors()...)
	prometheus.WrapRegistererWith(labels, registry).MustRegister(n.repairer.Collectors()...)
	return registry
}
