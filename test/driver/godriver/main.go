// Godriver runs the official Go client for package driver.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/keelmq/keelmq/test/driver"
)

// client is an open producer, consumer, reader, admin or app. It serves "close" and the ops of its kind.
type client interface {
	serve(driver.Request) (driver.Reply, error)
}

var errUnknownOp = errors.New("the Go driver has no such op for this client")

var openers = map[string]func(driver.Request) (client, error){
	"producer": openProducer,
	"push":     openPush,
	"lite":     openLite,
	"app":      openApp,
	"reader":   openReader,
	"admin":    openAdmin,
}

var (
	clients sync.Map // client by ID

	stdoutMu sync.Mutex
	stdout   = json.NewEncoder(os.Stdout)
)

func main() {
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
			reply, err := dispatch(req)
			if err != nil {
				reply.Error = err.Error()
			}
			reply.ID = req.ID
			emit(reply)
		}()
	}
}

func dispatch(req driver.Request) (driver.Reply, error) {
	if req.Op == "library" {
		return driver.Reply{Library: libraryVersion()}, nil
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
	return c.(client).serve(req)
}

func emit(reply driver.Reply) {
	stdoutMu.Lock()
	defer stdoutMu.Unlock()
	if err := stdout.Encode(reply); err != nil {
		log.Fatal(err)
	}
}

// instance gives a client an ID and connections of its own: by default a process shares them.
func instance(req driver.Request) string {
	return strconv.Itoa(os.Getpid()) + "#" + strconv.FormatInt(req.ID, 10)
}

// libraryVersion returns the version of the library that this program was built with.
func libraryVersion() string {
	info, _ := debug.ReadBuildInfo()
	for _, module := range info.Deps {
		if module.Path == "github.com/apache/rocketmq-client-go/v2" {
			return cmp.Or(module.Replace, module).Version
		}
	}
	return ""
}
