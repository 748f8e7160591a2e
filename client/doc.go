// Package client is the Go SDK for keelmq: producers, consumers and
// administration. It speaks RocketMQ's remoting protocol, so it also works
// against Apache RocketMQ, which cannot drop repeated sends.
//
// [Connect] returns a [Client]. It makes a [Producer] or a [Consumer], and has
// the administration methods. All three are safe for concurrent use. The package
// has no global state, writes no file and logs nothing.
//
// Invariants:
//   - A producer has one request in flight for each queue, and repeats it
//     unchanged until it learns the outcome or gives up. So a retry neither
//     reorders messages nor, on keelmq, stores one twice.
//   - A failed send stored nothing, unless its error matches [ErrOutcomeUnknown].
//   - A consumer never commits an offset past a message that is unfinished.
//   - Each producer and consumer has its own client ID and connections.
package client
