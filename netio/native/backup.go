package native

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/netio"
)

const (
	backupPageSize = 256 << 10
	// backupMemory covers a page, its frame, and the copy in the output.
	backupMemory = 3 * backupPageSize
	// backupIdleBeats bounds how long a backup that nobody reads keeps files on the disk.
	backupIdleBeats = 30
)

// backup is a snapshot that a client reads page by page. A goroutine reads the
// disk, and passes each page to the session.
type backup struct {
	wanted chan struct{} // asks for a page; closed to end the goroutine
	page   atomic.Pointer[backupPage]

	request   uint64 // the one that waits for a page, if asked is set
	asked     bool
	sent      uint64
	idleBeats int
}

type backupPage struct {
	data []byte // the goroutine's again once the next is wanted
	last bool
	err  error
}

// askForBackup leaves the reply to answerBackup, unless it returns an error.
func (s *session) askForBackup(req *codec.Request) error {
	if err := s.client.Access().CheckAdmin("take a backup"); err != nil {
		return err
	}
	if s.backup == nil && req.After == 0 {
		if err := s.conn.Engine().Reserve(backupMemory); err != nil {
			return err
		}
		b, conn := &backup{wanted: make(chan struct{}, 1)}, s.conn
		s.backup = b
		s.adapter.working.Go(func() { b.read(conn) })
	}
	b := s.backup
	switch {
	case b == nil:
		return codec.Errorf(codec.CodeProtocol, "no backup is under way; one ends when it is not read for %v", backupIdleBeats*s.conn.HeartbeatInterval())
	case b.asked || req.After != b.sent:
		return codec.Errorf(codec.CodeProtocol, "a connection reads one backup at a time, and each page after the one before")
	}
	b.request, b.asked, b.idleBeats = req.ID, true, 0
	b.wanted <- struct{}{}
	return nil
}

func (b *backup) read(conn *netio.Conn) {
	defer conn.Engine().Unreserve(backupMemory)
	stream, err := conn.Engine().Backup()
	if err == nil {
		defer stream.Close()
	}
	buf := make([]byte, backupPageSize)
	for range b.wanted {
		page := &backupPage{}
		for len(page.data) < len(buf) && err == nil {
			var n int
			n, err = stream.Read(buf[len(page.data):])
			page.data = buf[:len(page.data)+n]
		}
		if page.last = errors.Is(err, io.EOF); !page.last {
			page.err = err
		}
		b.page.Store(page)
		conn.Wake()
	}
}

func (s *session) answerBackup() {
	b := s.backup
	if b == nil {
		return
	}
	switch page := b.page.Swap(nil); {
	case page == nil:
	case page.err != nil:
		s.endBackup(codec.Errorf(codec.CodeStorage, "%v", page.err))
	case page.last:
		s.write(&codec.Reply{ID: b.request, Data: page.data})
		s.endBackup(nil)
	default:
		b.asked, b.sent = false, b.sent+uint64(len(page.data))
		s.write(&codec.Reply{ID: b.request, Data: page.data, Next: b.sent})
	}
}

var errBackupEnded = codec.Errorf(codec.CodeProtocol, "the backup was ended before its next page was read")

// endBackup gives the reason, if there is one, to a request that still waits.
func (s *session) endBackup(reason *codec.Error) {
	if b := s.backup; b != nil {
		if b.asked && reason != nil {
			s.write(&codec.Reply{ID: b.request, Error: reason})
		}
		close(b.wanted)
		s.backup = nil
	}
}

func (s *session) endIdleBackup() {
	if b := s.backup; b != nil && !b.asked {
		if b.idleBeats++; b.idleBeats > backupIdleBeats {
			s.endBackup(nil)
		}
	}
}
