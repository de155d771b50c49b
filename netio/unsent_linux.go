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
