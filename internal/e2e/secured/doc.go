// Package secured tests clusters that "keelmq init" has made, as real processes.
package secured
