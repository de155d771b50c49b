//go:build !linux

package netio

func limitUnsent(_, _ int) {}

func limitInput(_, _ int) {}

func unacknowledged(int) int { return 0 }
