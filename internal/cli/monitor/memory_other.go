//go:build !linux

package monitor

func releaseUnusedCode() {}
