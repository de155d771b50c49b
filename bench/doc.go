// Package bench tests the spillway binary as its users meet it: killed under
// load, short of memory, disk or descriptors, and with a deep backlog. It has
// only tests and benchmarks, which need Linux.
//
// By default each test is small, and asserts behaviour and bounds. With -full
// it takes its full size, up to 6 GB of disk, and -v shows its figures:
//
//	go test ./bench -v -full -timeout 30m
//	go test ./bench -v -full -run Backlog -bench DoubleWrite
//	go test ./bench -run '^$' -bench Features
//	go test ./bench -v -run Soak -soak 1m -rate 500000
//	go test ./bench -v -run FullDisk -volume DIR
//
// The last fills the file system of DIR, which must be a small one of its own,
// such as a tmpfs of 100 MB. Other data goes under $TMPDIR.
package bench
