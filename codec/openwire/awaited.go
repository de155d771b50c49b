package openwire

import "encoding/binary"

// AwaitedCommand returns the id of the command whose frame starts with b, and
// whether its sender awaits an answer. The rest of the frame need not be there.
func AwaitedCommand(b []byte) (id int32, awaited bool) {
	const idAt = PrefixSize + 1
	if len(b) <= idAt+4 || Type(b[PrefixSize]) == TypeWireFormatInfo {
		return 0, false
	}
	return int32(binary.BigEndian.Uint32(b[idAt:])), b[idAt+4] != 0
}
