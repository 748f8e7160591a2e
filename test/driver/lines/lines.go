// Package lines is the part of a Go driver program that reads requests and writes replies.
package lines

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"

	"github.com/keelmq/keelmq/test/driver"
)

// Client is an open producer, consumer, reader, admin or app. It serves "close" and the ops of its kind.
type Client interface {
	Serve(driver.Request) (driver.Reply, error)
}

// Opener starts a client, whose events carry the request's ID.
type Opener func(driver.Request) (Client, error)

var (
	clients sync.Map // Client by ID

	stdoutMu sync.Mutex
	stdout   = json.NewEncoder(os.Stdout)
)

// Serve serves requests until the input ends. module is the library's, and openers is by op.
func Serve(module string, openers map[string]Opener) {
	os.Stdout = os.Stderr
	requests := json.NewDecoder(os.Stdin)
	for {
		var req driver.Request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go func() {
			reply, err := dispatch(module, openers, req)
			if err != nil {
				reply.Error = err.Error()
			}
			reply.ID = req.ID
			Emit(reply)
		}()
	}
}

func dispatch(module string, openers map[string]Opener, req driver.Request) (driver.Reply, error) {
	if req.Op == "library" {
		return driver.Reply{Library: version(module)}, nil
	}
	if open, ok := openers[req.Op]; ok {
		c, err := open(req)
		if err == nil {
			clients.Store(req.ID, c)
		}
		return driver.Reply{}, err
	}
	c, ok := clients.Load(req.Client)
	if !ok {
		return driver.Reply{}, fmt.Errorf("no client %d", req.Client)
	}
	if req.Op == "close" {
		clients.Delete(req.Client)
	}
	return c.(Client).Serve(req)
}

// Emit writes one line.
func Emit(reply driver.Reply) {
	stdoutMu.Lock()
	defer stdoutMu.Unlock()
	if err := stdout.Encode(reply); err != nil {
		log.Fatal(err)
	}
}

// version returns the version of a module that this program was built with.
func version(path string) string {
	info, _ := debug.ReadBuildInfo()
	for _, module := range info.Deps {
		if module.Path == path {
			return cmp.Or(module.Replace, module).Version
		}
	}
	return ""
}
