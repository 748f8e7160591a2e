// Package remoting is RocketMQ's remoting protocol: frames (frame*.go), codes,
// the typed headers (headers_*.go) and bodies (bodies_*.go) of each subject, signatures
// and connections. It holds no rule of the broker, and both the server and the SDK are built on it.
//
// Invariants:
//   - A decoded Command points into the buffer it was read into. That buffer is
//     never reused, so keeping a Command is safe, but keeping one short string
//     of it keeps the whole buffer: clone what you store for long.
//   - Memory is taken as bytes arrive, never on the word of a length field.
//   - A reply uses the header form, JSON or binary, of its request.
//   - A request's token crosses only a connection between nodes.
package remoting
