package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
)

const (
	keyMemory     = 80
	storedKeySize = len(keyHash{}) + 8
)

// keyHash stands for a dedup key and its destination and its user.
type keyHash [16]byte

// keyTable remembers dedup keys for their window, or for as long as its share
// of memory allows.
type keyTable struct {
	engine *Engine
	mu     sync.Mutex
	until  map[keyHash]int64
	order  []rememberedKey // oldest first
	warned bool
}

type rememberedKey struct {
	hash  keyHash
	until int64
}

// keysOf hashes the dedup keys of b, whose first message has the number first in l.
func (l *lane) keysOf(b *batch, user string, first uint64, window int64) (keys []stagedKey) {
	var room [2 * codec.MaxNameSize]byte
	prefix := appendDestination(msgp.AppendString(room[:0], user), l.dest.name)
	if l.dest.isPattern { // a topic's own batches have an origin only while it has routes
		prefix = append(prefix, b.origin...)
	}
	prefix = append(prefix, 0)
	for i, m := range b.views() {
		if len(m.DedupKey) > 0 {
			sum := sha256.Sum256(append(prefix, m.DedupKey...))
			keys = append(keys, stagedKey{keyHash(sum[:]), first + uint64(i), window})
		}
	}
	return keys
}

// repeated remembers keys, and returns the messages whose key was known. A
// message that will not outlive a restart must not stand for one that would, so
// each durability has a table.
func (l *lane) repeated(keys []stagedKey, now int64) (messages seqSet) {
	if len(keys) == 0 {
		return messages
	}
	t := &l.dest.engine.volatileKeys
	if l.durable {
		t = &l.dest.engine.durableKeys
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.order)
	for _, k := range keys {
		if t.until[k.hash] > now {
			messages.addOne(k.seq)
			l.dest.counts.Duplicates++
		} else {
			t.remember(rememberedKey{k.hash, now + k.window})
		}
	}
	t.trim(now, before)
	return messages
}

func (t *keyTable) remember(k rememberedKey) {
	if t.until == nil {
		t.until = map[keyHash]int64{}
	}
	t.until[k.hash], t.order = k.until, append(t.order, k)
}

// trim also charges the budget for the change since there were before keys.
func (t *keyTable) trim(now int64, before int) {
	most := int(max(t.engine.budget.eighth/keyMemory, 1024))
	for len(t.order) > 0 && (t.order[0].until <= now || len(t.order) > most) {
		oldest := t.order[0]
		if t.order = t.order[1:]; t.until[oldest.hash] == oldest.until {
			delete(t.until, oldest.hash)
		}
		if oldest.until > now && !t.warned {
			t.warned = true
			t.engine.log.Warn("dedup keys are forgotten before their window ends; raise the memory limit to keep more", "kept", most)
		}
	}
	if len(t.order) == 0 {
		t.until, t.order, t.warned = nil, nil, false
	}
	t.engine.budget.addFixed(int64(len(t.order)-before) * keyMemory)
}

func (t *keyTable) forgetOld(now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trim(now, len(t.order))
}

func (t *keyTable) encode(w *opWriter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.order) > 0 {
		(&keysOp{t, t.order}).encode(w)
	}
}

// keysOp restores the durable dedup keys.
type keysOp struct {
	table *keyTable
	keys  []rememberedKey
}

func (o *keysOp) encode(w *opWriter) {
	w.begin(opKeys)
	w.b = msgp.AppendBytesHeader(w.b, uint32(len(o.keys)*storedKeySize))
	for _, k := range o.keys {
		w.b = binary.BigEndian.AppendUint64(append(w.b, k.hash[:]...), uint64(k.until))
	}
	w.end()
}

func readKeysOp(r *opReader) (op, error) {
	o := &keysOp{table: &r.engine.durableKeys}
	for b := r.Bytes(); len(b) >= storedKeySize; b = b[storedKeySize:] {
		o.keys = append(o.keys, rememberedKey{keyHash(b), int64(binary.BigEndian.Uint64(b[len(keyHash{}):]))})
	}
	return o, nil
}

func (o *keysOp) apply() {
	t := o.table
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.order)
	for _, k := range o.keys {
		t.remember(k)
	}
	t.trim(0, before)
}
