package netio

import "golang.org/x/sys/unix"

// Left alone, the kernel takes megabytes for each stalled reader, outside the
// memory limit, until it throttles every socket of the host. So a new socket
// gets its share of sharedUnsent. Few sockets get enough to run at full speed,
// and many get minUnsent each, which costs one busy reader about a tenth.
const (
	sharedUnsent = 16 << 20
	minUnsent    = 128 << 10
)

// limitUnsent bounds what the kernel takes beyond the peer's window. Unlike a
// smaller send buffer, that does not limit what is in flight on a long link.
func limitUnsent(fd, sockets int) {
	share := max(sharedUnsent/max(sockets, 1), minUnsent)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, share) // a unix socket has no need
}

// A sender that is held back leaves its last read with the broker, and more
// with the kernel. Many senders share sharedInput for that.
const (
	sharedInput = 8 << 20
	minInput    = 16 << 10
	fewSockets  = 64 // the kernel sizes their buffers itself
)

func limitInput(fd, sockets int) {
	if sockets > fewSockets {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, max(sharedInput/sockets, minInput))
	}
}

// unacknowledged returns how many written bytes have yet to reach the peer's host.
func unacknowledged(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return n
}
