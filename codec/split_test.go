package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func admitAll(FrameType, int) error { return nil }

func appendRaw(b []byte, f Frame) []byte {
	return append(append(binary.BigEndian.AppendUint32(b, uint32(len(f.Payload))), byte(f.Type)), f.Payload...)
}

func goldenStream() (stream []byte) {
	for _, c := range goldenFrames {
		stream = appendFrame(stream, c.frameType, c.value)
	}
	return AppendPing(stream) // an empty frame must not wait for more input
}

// resplit passes parts through Feed, or through ReadOnce if scratchSize is not
// 0, and joins the frames again. It keeps every other payload, and overwrites
// whatever the splitter has no right to.
func resplit(parts [][]byte, scratchSize int, admit func(FrameType, int) error) (joined []byte, err error) {
	s := Splitter{Admit: admit}
	defer s.Reset()
	var frames []Frame
	handle := func(f Frame) error {
		if len(frames)%2 == 0 {
			f.Payload, _ = s.Keep(f.Payload)
		} else {
			f.Payload = bytes.Clone(f.Payload)
		}
		frames = append(frames, f)
		return nil
	}
	scratch := make([]byte, scratchSize)
	for _, part := range parts {
		if scratchSize == 0 && err == nil {
			part = bytes.Clone(part)
			err = s.Feed(part, handle)
			clear(part)
			continue
		}
		for r := bytes.NewReader(part); r.Len() > 0 && err == nil; clear(scratch) {
			err = s.ReadOnce(r, scratch, handle)
		}
	}
	for _, f := range frames {
		joined = appendRaw(joined, f)
	}
	return joined, err
}

func wantSameFrames(t tester, parts [][]byte, scratchSize int) {
	t.Helper()
	for _, size := range []int{0, scratchSize} {
		if got, err := resplit(parts, size, admitAll); err != nil || !bytes.Equal(got, slices.Concat(parts...)) {
			t.Fatalf("%d parts, the first of %d bytes, scratch of %d: the frames differ (%v)", len(parts), len(parts[0]), size, err)
		}
	}
}

func TestSplitAtEveryByte(t *testing.T) {
	stream := goldenStream()
	for n := range stream {
		wantSameFrames(t, [][]byte{stream[:n], stream[n:]}, 16)
		wantSameFrames(t, slices.Collect(slices.Chunk(stream, n+1)), n+1)
	}
}

func TestSplitAtRandom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 5000), 1, 10).Draw(t, "sizes") {
			payload := make([]byte, size)
			for j := range payload {
				payload[j] = byte(i + j%251)
			}
			stream = appendRaw(stream, Frame{FrameType(i), payload})
		}
		var parts [][]byte
		for len(stream) > 0 {
			n := rapid.IntRange(1, len(stream)).Draw(t, "part")
			parts, stream = append(parts, stream[:n]), stream[n:]
		}
		wantSameFrames(t, parts, rapid.IntRange(1, 6000).Draw(t, "scratch"))
	})
}

func TestRefusedFrameIsNeverAllocated(t *testing.T) {
	s := Splitter{Admit: func(t FrameType, size int) error { return Errorf(CodeProtocol, "%v of %d", t, size) }}
	wantCheap(t, func() {
		wantError(t, s.Feed(unhex("40000000 07 00"), nil), CodeProtocol, "publish of 1073741824")
		wantError(t, s.Feed([]byte("more of it"), nil), CodeProtocol, "publish of 1073741824")
	})
}

func TestHandlerErrorStopsTheFrames(t *testing.T) {
	stop, calls := errors.New("stop"), 0
	s := Splitter{Admit: admitAll}
	if err := s.Feed(goldenStream(), func(Frame) error { calls++; return stop }); !errors.Is(err, stop) || calls != 1 {
		t.Fatalf("%d calls: %v", calls, err)
	}
}

func TestReadOnceReturnsAnErrorThatComesWithData(t *testing.T) {
	frame := appendRaw(nil, Frame{FrameDeliver, make([]byte, 100)})
	for _, scratchSize := range []int{8, 1024} { // past the scratch, and through it
		s, frames := Splitter{Admit: admitAll}, 0
		handle := func(Frame) error { frames++; return nil }
		must(t, s.Feed(frame[:10], handle))
		err := s.ReadOnce(iotest.DataErrReader(bytes.NewReader(frame[10:])), make([]byte, scratchSize), handle)
		if !errors.Is(err, io.EOF) || frames != 1 {
			t.Errorf("scratch of %d: %d frames and the error %v", scratchSize, frames, err)
		}
	}
}

func TestWholeFramesAreNotCopied(t *testing.T) {
	s, frame := Splitter{Admit: admitAll}, appendRaw(nil, Frame{FrameAck, []byte{1}})
	must(t, s.Feed(frame, func(f Frame) error {
		if &f.Payload[0] != &frame[FrameHeaderSize] {
			t.Error("the payload was copied")
		}
		return nil
	}))
}

func TestBuffersAreEmptyAndLargeEnough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 2<<largestClass).Draw(t, "size")
		buf := GetBuffer(size)
		if len(buf.B) != 0 || cap(buf.B) < size || cap(buf.B) > max(2*size, 1<<smallestClass) {
			t.Fatalf("asked for %d bytes, and got length %d and capacity %d", size, len(buf.B), cap(buf.B))
		}
		buf.B = append(buf.B, make([]byte, rapid.IntRange(0, 2*size).Draw(t, "used"))...) // it may outgrow its class
		PutBuffer(buf)
	})
}
