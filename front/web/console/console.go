// Package console is the web console: static pages, and a JSON API that is a
// client of its own node, so that any member shows the leader's figures.
//
// Where there are accounts, the pages send one's credentials with each call, and
// the API acts as that account. There is no cookie and no session. So that a page
// from elsewhere cannot use a browser to reach a console without accounts, it
// answers only under host names that it was told of, and takes changes only from
// its own origin.
package console

import (
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/remoting"
)

//go:embed assets
var assets embed.FS

// Mode is what the console's users may do.
type Mode string

// The modes.
const (
	On       Mode = "on"
	ReadOnly Mode = "read-only"
	Off      Mode = "off"
)

// Options is a console's settings.
type Options struct {
	Mode Mode
	// Hosts is the names under which it may be opened, besides localhost and IP addresses.
	Hosts []string
	// Namesrv is where this node's own name server listens.
	Namesrv string
	// Dial opens the connections to it and to the brokers.
	Dial secure.DialFunc
	// Status is this node's own view, which needs no leader.
	Status func() remoting.NodeStatus
	Gate   *acl.Gate
}

// Handler serves the pages at / and the API under /api/.
func Handler(opts Options) http.Handler {
	if opts.Mode == Off {
		return http.NotFoundHandler()
	}
	mux := http.NewServeMux()
	pages, _ := fs.Sub(assets, "assets") // the name is valid
	mux.Handle("GET /", http.FileServerFS(pages))
	calls := http.NewServeMux()
	api{opts}.route(calls)
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		mux.Handle(method+" /api/", api{opts}.loggedIn(calls))
	}
	protected := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "+
			"frame-ancestors 'none'; form-action 'none'; base-uri 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case opts.Misdirected(w, r):
		case opts.Mode != On && r.Method != http.MethodGet && r.Method != http.MethodHead:
			http.Error(w, "this console is read-only", http.StatusForbidden)
		default:
			protected.ServeHTTP(w, r)
		}
	})
}

// Misdirected answers a request under an unknown name, whose owner could point it at
// this machine, and reports whether it did.
func (o Options) Misdirected(w http.ResponseWriter, r *http.Request) bool {
	if o.knows(r.Host) {
		return false
	}
	http.Error(w, fmt.Sprintf("this node does not answer as %.100q: use its IP address, or add the name to --console-hosts", r.Host), http.StatusMisdirectedRequest)
	return true
}

func (o Options) knows(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	same := func(name string) bool { return strings.EqualFold(name, host) }
	return err == nil || same("localhost") || slices.ContainsFunc(o.Hosts, same)
}
