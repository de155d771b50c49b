package openwire

// extra is what only Java has of a message, and is stored as its Origin.Extra.
// Most messages have none.
type extra struct {
	flags                         extraFlags
	groupSequence                 int32
	userID, blobURL, blobMIMEType []byte
	standIns                      []byte
}

type extraFlags uint8

const (
	nullText extraFlags = 1 << iota
	emptyGroup
	emptyCorrelationID
	emptyType
	isBlob
	blobDeletedByBroker
)

// extraTag tells this extra from another protocol's.
const extraTag = 'J'

func (e *extra) set(flag extraFlags, on bool) {
	if on {
		e.flags |= flag
	}
}

func (e *extra) has(flag extraFlags) bool { return e.flags&flag != 0 }

func (e *extra) append(b []byte) []byte {
	if e.flags == 0 && e.groupSequence == 0 && e.userID == nil && len(e.standIns) == 0 {
		return b
	}
	w := writer{b: append(b, extraTag, byte(e.flags))}
	w.int32(e.groupSequence)
	w.bytes(e.userID)
	w.bytes(e.blobURL)
	w.bytes(e.blobMIMEType)
	return append(w.b, e.standIns...)
}

// readExtra takes anything malformed for nothing, since any client can send one.
func readExtra(b []byte) extra {
	if len(b) == 0 || b[0] != extraTag {
		return extra{}
	}
	r := reader{rest: b[1:]}
	e := extra{flags: extraFlags(r.byte()), groupSequence: r.int32(), userID: r.bytes(), blobURL: r.bytes(), blobMIMEType: r.bytes()}
	if e.standIns = r.rest; r.err != nil {
		return extra{}
	}
	return e
}

// header returns a native header as Java had it: nil for null, or else not.
func (e *extra) header(s []byte, empty extraFlags) []byte {
	switch {
	case len(s) > 0:
		return s
	case e.has(empty):
		return []byte{}
	}
	return nil
}
