// Package e2e tests real keelmq processes through the wire, with no client
// library and no hidden retry in between.
package e2e
