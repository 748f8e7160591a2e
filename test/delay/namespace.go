// Package delay puts distance between servers on one Linux machine, with no change to them.
//
// Isolate moves the process into a network namespace of its own. There, a Link routes the packets of some
// loopback TCP ports into a TUN device, and writes each back after half a round trip. Nothing is lost or
// reordered, bandwidth is not limited, and routing outside the namespace is never touched.
// It needs unshare and ip, and no privilege beyond user namespaces and /dev/net/tun.
package delay

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// outerVariable holds the name of the namespace that Isolate left.
const outerVariable = "DELAY_OUTER_NAMESPACE"

// withSbin starts a script that runs ip, which is not on every user's path.
const withSbin = `PATH="$PATH:/usr/sbin:/sbin"; `

// prepareScript moves the rule for local addresses from the first place, so that those of a Link can precede it.
const prepareScript = withSbin + `ip link set lo up && ip rule add priority 100 lookup local && ip rule del priority 0 && exec "$@"`

func namespace() (string, error) { return os.Readlink("/proc/self/ns/net") }

// Isolated reports whether this process is in a namespace that Isolate made.
func Isolated() bool {
	current, err := namespace()
	outer := os.Getenv(outerVariable)
	return err == nil && outer != "" && outer != current
}

// Isolate starts this program again, in this process, with no network but loopback. In that second run it
// returns nil, and in the first only an error. Call it first in main or TestMain.
func Isolate() error {
	if Isolated() {
		return nil
	}
	outer, err := namespace()
	if err != nil {
		return fmt.Errorf("network namespaces need Linux: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	if err := os.Setenv(outerVariable, outer); err != nil {
		return err
	}
	args := []string{"unshare", "--user", "--map-root-user", "--net", "sh", "-c", prepareScript, "sh", self}
	return syscall.Exec(unshare, slices.Concat(args, os.Args[1:]), os.Environ())
}
