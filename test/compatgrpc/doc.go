// Package compatgrpc tests RocketMQ 5's official clients against real servers: the gRPC ones, and the Java
// remoting client in POP mode. A scenario is judged only by what an application sees. Each one runs against keelmq,
// and against RocketMQ's own proxy, which shows that it asks for nothing but what those clients are used to.
//
// The tests run in a network namespace that has only loopback, so they need Linux.
package compatgrpc
