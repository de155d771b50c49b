//go:build !linux

package netio

func limitUnsent(_, _ int) {}
