//go:build !linux

package serve

func slackenTimers() {}
