package engine

import (
	"testing"
	"testing/synctest"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestASenderWithATinyShareDoesNotWaitForEachSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		e := start(t, small(fs))
		defer stop(t, e)
		s := newSender(e, queue("q"))
		s.send(t, 1, shape{})
		synctest.Wait()

		others := e.budget.capacity() / 3
		e.budget.promise(others)
		defer e.budget.promise(-others)
		must(0, s.Want(0, int64(s.Credit())))
		slow := make(chan struct{})
		defer close(slow)
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync {
				<-slow
			}
			return nil
		})

		sh := shape{size: 1000}
		for sent := 0; sent < firstWindow*3/4; sent += sh.size {
			data := s.encode(sh)
			if !s.ask(data) || s.Credit() > codec.IdleCredit {
				t.Fatalf("a credit of %d with %d bytes unconfirmed", s.Credit(), sent)
			}
			s.publish(sh, data)
		}
	})
}
