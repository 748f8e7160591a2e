// Package secure is TLS for keelmq's connections: with clients on a port that
// may also take plain ones, and between members under the cluster key.
//
// Invariants:
//   - Accept never waits for a client, and a handshake that has begun ends within
//     HandshakeTimeout.
//   - Close never blocks. It sends no closing alert, which is safe because every
//     protocol that runs on these connections gives its messages' lengths.
//   - Nothing between members depends on a clock, a host name or an authority.
package secure
