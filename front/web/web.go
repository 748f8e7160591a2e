// Package web is a node's HTTP side.
package web

import (
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keelmq/keelmq/front/web/console"
	"github.com/keelmq/keelmq/remoting"
)

// maxScrapes bounds the requests for /metrics at one time. More get status 503.
const maxScrapes = 4

// Node is what the pages need to know.
type Node interface {
	Ready() bool
	HasCaughtUp() bool
	Status() remoting.NodeStatus
	// Err returns the fault that stopped the node, if one did.
	Err() error
}

// Handler serves /healthz, /readyz, /status and /metrics, and leaves the rest to the console.
func Handler(node Node, metrics prometheus.Gatherer, pages console.Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", probe(func() bool { return node.Err() == nil }, "stopped after a fault"))
	mux.HandleFunc("GET /readyz", probe(node.Ready, "not ready: starting, catching up, without a leader, or stopping"))
	mux.Handle("GET /status", monitored(pages, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "%s\n", remoting.Marshal(node.Status()))
	})))
	scrape := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	mux.Handle("GET /metrics", monitored(pages, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// They name topics and groups, which come to a replica before later accounts do.
		if !node.HasCaughtUp() && !pages.Gate.HasAccounts() && !pages.Gate.AllowAnonymous {
			http.Error(w, "this node has not caught up, so it cannot tell yet whether there are accounts", http.StatusServiceUnavailable)
			return
		}
		scrape.ServeHTTP(w, r)
	})))
	mux.Handle("/", console.Handler(pages))
	return mux
}

// monitored guards a page that programs read. Off loopback they may use any host name.
func monitored(o console.Options, page http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !console.Vouched(o.Gate, w, r) {
			return
		}
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if _, _, given := r.BasicAuth(); o.Gate.HasAccounts() && (given || !o.Gate.AllowAnonymous) {
			if _, ok := console.Login(o.Gate, w, r); !ok {
				return
			}
		} else if local != nil && local.IP.IsLoopback() && o.Misdirected(w, r) {
			return
		}
		page.ServeHTTP(w, r)
	}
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
