// Command delayed runs a command in a network namespace where some ports of 127.0.0.1 are far away:
//
//	delayed -round-trip 2ms -ports 9001,9002,9003 ./script.sh
//
// Servers and their clients must all be started by that command.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/keelmq/keelmq/test/delay"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	roundTrip := flag.Duration("round-trip", 2*time.Millisecond, "the round trip to those ports")
	ports := flag.String("ports", "", "TCP ports, with commas between them")
	flag.Parse()
	if *ports == "" || flag.NArg() == 0 {
		return errors.New("usage: delayed [-round-trip DURATION] -ports PORT,... COMMAND [ARGUMENT...]")
	}
	if err := delay.Isolate(); err != nil {
		return err
	}
	var addrs []string
	for port := range strings.SplitSeq(*ports, ",") {
		addrs = append(addrs, "127.0.0.1:"+port)
	}
	link, err := delay.Start(*roundTrip, addrs...)
	if err != nil {
		return err
	}
	cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), link.Close())
}
