// Package compat checks real keelmq processes with RocketMQ's official clients, tools and servers.
// It needs JDK 25, Maven 3.10, Python 3.15 and haproxy on the PATH:
//
//	go test -count=1 ./compat/...
//
// With COMPAT_SERVER=rocketmq4 or rocketmq5, a stock name server and broker take keelmq's place, to show
// that a scenario expects what RocketMQ does. Scenarios about a keelmq group's members always run keelmq.
//
// A failed run keeps the logs of all its processes and prints their folder.
package compat
