package spill

import (
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(fs disk.FS) *Store {
	s := must(Open(fs, func() {}))
	s.FileSize = 100
	return s
}

func add(s *Store, durable bool, payload string) Ref {
	return must(s.Append(durable, [][]byte{[]byte(payload)}))
}

func read(s *Store, ref Ref) (string, error) {
	payload, err := s.Read(ref, true, make([]byte, ref.Size))
	return string(payload), err
}

func overwrite(fs disk.FS, ref Ref, offset int64, data string) {
	file := must(fs.Open(fileName(ref.File, true)))
	defer file.Close()
	must(0, file.WriteAt([][]byte{[]byte(data)}, offset))
}

func failEach(fs *disktest.FS, wanted func(disktest.Op) bool) {
	fs.SetHook(func(op disktest.Op) error {
		if wanted(op) {
			return syscall.EIO
		}
		return nil
	})
}

func TestOnlyRetainedDurableChunksOutliveAPowerLoss(t *testing.T) {
	for seed := range uint64(50) {
		fs := disktest.New()
		s := open(fs)
		want := map[Ref]string{}
		for _, letter := range "abcde" {
			payload := strings.Repeat(string(letter), 60)
			want[add(s, true, payload)] = payload
			add(s, false, payload)
		}
		must(0, s.Sync())
		for range 3 {
			add(s, true, strings.Repeat("z", 60))
		}

		fs = fs.Crash(rand.New(rand.NewPCG(seed, 0)))
		s = open(fs)
		for ref := range want {
			s.Retain(ref)
		}
		must(0, s.Reclaim())
		for ref, payload := range want {
			if got, err := read(s, ref); got != payload || s.Verify(ref) != nil {
				t.Fatalf("seed %d: got %q, %v and %v", seed, got, err, s.Verify(ref))
			}
			s.Release(ref)
		}
		must(0, s.Reclaim())
		if names := must(fs.List()); len(names) > 0 || s.Size() != 0 {
			t.Fatalf("seed %d: %v and %d bytes are left", seed, names, s.Size())
		}
	}
}

func TestVerifyNamesABadHeader(t *testing.T) {
	for _, header := range []string{"NOTSPILL", "SPWSPILL\x00\x00\x00\x02"} {
		fs := disktest.New()
		s := open(fs)
		ref := add(s, true, "payload")
		must(0, errors.Join(s.Sync(), s.Close()))
		overwrite(fs, ref, 0, header)
		s = open(fs)
		s.Retain(ref)
		if err := s.VerifyHeader(ref.File); err == nil || !strings.Contains(err.Error(), fileName(ref.File, true)) {
			t.Errorf("got %v, want the file's name", err)
		}
	}
}

func TestEveryByteOfAChunkIsChecked(t *testing.T) {
	for i := range int64(chunkHeaderSize + len("payload")) {
		fs := disktest.New()
		s := open(fs)
		ref := add(s, true, "payload")
		overwrite(fs, ref, ref.Offset+i, "\xff")
		_, err := read(s, ref)
		if damage, ok := errors.AsType[*disk.DamageError](err); !ok || damage.Offset != ref.Offset {
			t.Errorf("byte %d: got %v", i, err)
		}
	}
}

func TestAFileWhoseSyncFailedIsGivenUp(t *testing.T) {
	fs := disktest.New()
	s := open(fs)
	ref := add(s, true, "a")
	failEach(fs, func(op disktest.Op) bool { return op.Kind == disktest.OpSync })
	if s.Sync() == nil {
		t.Fatal("the sync should fail")
	}
	fs.SetHook(nil)
	next := add(s, true, "b")
	must(0, s.Sync())
	if !s.Tainted(ref.File) || !s.Survey()[ref.File] || s.Tainted(next.File) {
		t.Fatalf("only the file of %v should be tainted, and not that of %v", ref, next)
	}
}

func TestSyncPassesOverAFileThatCouldNotBeRemoved(t *testing.T) {
	fs := disktest.New()
	s := open(fs)
	s.Release(add(s, true, "a"))
	failEach(fs, func(op disktest.Op) bool { return op.Kind == disktest.OpRemove })
	if s.Reclaim() == nil {
		t.Fatal("the removal should fail")
	}
	fs.SetHook(nil)
	must(0, errors.Join(s.Sync(), s.Reclaim()))
	if names := must(fs.List()); len(names) > 0 {
		t.Fatalf("%v are left", names)
	}
}
