// Command ackserver acknowledges every request at the address given, and stores nothing.
package main

import (
	"log"
	"net"
	"os"
	"strings"

	"github.com/keelmq/keelmq/remoting"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: ackserver HOST:PORT")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	ack := remoting.OK((&remoting.SentHeader{IDs: strings.Repeat("0", 32)}).Fields()...)
	for {
		socket, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		conn := remoting.NewConn(socket)
		go func() { _ = conn.Serve(func(request *remoting.Command) { conn.Reply(request, ack) }) }()
	}
}
