// Package httpd is a node's HTTP side.
package httpd

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keelmq/keelmq/remoting"
)

// maxScrapes bounds the requests for /metrics at one time. More get status 503.
const maxScrapes = 4

// Node is what the pages need to know.
type Node interface {
	Ready() bool
	Status() remoting.NodeStatus
	// Err returns the fault that stopped the node, if one did.
	Err() error
}

// Handler serves /healthz, /readyz, /status and /metrics, and leaves the rest to the console.
func Handler(node Node, metrics prometheus.Gatherer, console http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", probe(func() bool { return node.Err() == nil }, "stopped after a fault"))
	mux.HandleFunc("GET /readyz", probe(node.Ready, "not ready: starting, catching up, without a leader, or stopping"))
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "%s\n", remoting.Marshal(node.Status()))
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.Handle("/", console)
	return mux
}

func probe(good func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !good() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
