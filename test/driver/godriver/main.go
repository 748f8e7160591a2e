// Godriver runs the official Go client for package driver.
package main

import (
	"errors"
	"os"
	"strconv"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/driver/lines"
)

var errUnknownOp = errors.New("the Go driver has no such op for this client")

var openers = map[string]lines.Opener{
	"producer": openProducer,
	"push":     openPush,
	"lite":     openLite,
	"app":      openApp,
	"reader":   openReader,
	"admin":    openAdmin,
}

func main() { lines.Serve("github.com/apache/rocketmq-client-go/v2", openers) }

// instance gives a client an ID and connections of its own: by default a process shares them.
func instance(req driver.Request) string {
	return strconv.Itoa(os.Getpid()) + "#" + strconv.FormatInt(req.ID, 10)
}
