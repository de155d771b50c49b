package stomp

import (
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
)

// Past any of these, a client's next frame waits.
const (
	maxOwed      = 1 << 14   // receipts, and likewise waits for the disk
	maxOwedBytes = 256 << 10 // of their ids
	maxUnread    = 4 << 20   // of receipts, behind output that the client does not read
)

// receipts is what a client has asked for and not been sent. They go in order,
// and each waits for the work of its own frame and of all before it.
type receipts struct {
	owed    []receipt // from head on
	head    int
	ids     []byte
	sent    uint64 // how many have gone
	unasked int    // the work of frames since the last that asked
	unread  int    // bytes sent since the output was last seen to have room
}

type receipt struct{ from, to, work int } // its id is ids[from:to]

// ticket names a piece of work by the first receipt that waits for it.
type ticket struct {
	receipt uint64
	own     bool // its frame is the one that asked
}

func (r *receipts) waiting() int { return len(r.owed) - r.head }

func (r *receipts) idle() bool { return r.waiting() == 0 && r.unasked == 0 }

// next returns the number of the receipt that will be asked for next.
func (r *receipts) next() uint64 { return r.sent + uint64(r.waiting()) }

func (r *receipts) ask(id []byte) {
	r.owed = append(r.owed, receipt{len(r.ids), len(r.ids) + len(id), r.unasked})
	r.ids, r.unasked = append(r.ids, id...), 0
}

// compact drops those that have gone, once they are the greater part.
func (r *receipts) compact() {
	if r.head < r.waiting() || r.head == 0 {
		return
	}
	gone := r.owed[r.head-1].to
	r.owed, r.ids, r.head = r.owed[:copy(r.owed, r.owed[r.head:])], r.ids[:copy(r.ids, r.ids[gone:])], 0
	for i := range r.owed {
		r.owed[i].from -= gone
		r.owed[i].to -= gone
	}
}

func (r *receipts) shrink() {
	if len(r.owed) == 0 {
		r.owed, r.ids = nil, nil
	}
}

// await adds work to the frame that is being handled, and returns its end.
func (s *session) await(own bool) func(error) {
	t := ticket{s.receipts.next(), own}
	s.receipts.unasked++
	return func(err error) { s.settle(t, err) }
}

// settle ends a piece of work. One that has failed holds back its receipt for good.
func (s *session) settle(t ticket, err error) {
	r := &s.receipts
	work, id := &r.unasked, []byte(nil)
	if t.receipt < r.next() {
		owed := &r.owed[r.head+int(t.receipt-r.sent)]
		if work = &owed.work; t.own {
			id = r.ids[owed.from:owed.to]
		}
	}
	if err != nil {
		s.fail(err, id)
		return
	}
	*work--
}

func (s *session) sendReceipts() {
	r := &s.receipts
	if r.waiting() == 0 || r.owed[r.head].work > 0 {
		return
	}
	out := codec.GetBuffer(pieceSize)
	if !s.conn.Conn.Full() {
		r.unread = 0
	}
	for ; r.waiting() > 0 && r.owed[r.head].work == 0; r.head, r.sent = r.head+1, r.sent+1 {
		if len(out.B) >= pieceFull {
			s.writeReceipts(out)
		}
		owed := &r.owed[r.head]
		out.B = append(stomp.AppendEscaped(append(out.B, "RECEIPT\nreceipt-id:"...), s.version, r.ids[owed.from:owed.to]), "\n\n\x00"...)
	}
	s.writeReceipts(out)
	codec.PutBuffer(out)
	r.compact()
}

func (s *session) writeReceipts(out *codec.Buffer) {
	s.conn.Write(out.B)
	s.receipts.unread += len(out.B)
	out.B = out.B[:0]
}

func (s *session) owesTooMuch() bool {
	r := &s.receipts
	return r.waiting() >= maxOwed || len(r.ids) >= maxOwedBytes || s.conn.Waits().Len() >= maxOwed ||
		r.unread >= maxUnread && s.conn.Conn.Full()
}
