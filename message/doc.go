// Package message is the vocabulary that every layer shares: records and their
// properties, names and their limits, and typed errors. It imports nothing of keelmq.
//
// A record's encoding is RocketMQ's. It is also what the log stores, so a pull copies it.
package message
