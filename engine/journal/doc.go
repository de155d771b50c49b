// Package journal is a write-ahead log with group commit, recycled segments and
// chained checksums.
//
// One goroutine takes whatever has been appended, writes it as a group, syncs
// it and applies it; what arrives meanwhile is the next group. So only the last
// group can be unsynced. A second goroutine prepares and recycles segments, so
// that a commit normally overwrites blocks that the file already has.
//
// What Open replays is a prefix of what was appended, and includes everything
// that was applied.
//
// # Format, version 1
//
// Integers are little-endian and checksums are CRC-32C; sizes are in bytes. A
// segment is a file named journal-<its number in 16 hex digits>. Numbers rise
// but may skip. Number 0 is a file still being prepared.
//
//	segment  | header | mark | group | group | ... | zeros or stale bytes |
//	         0        512    4096    (each group starts at a multiple of 4096)
//
//	header   | "SPILLJNL" 8 | version 4 | number 8 | salt 8 | size 8 | crc 4 |
//	mark     | salt 8 | segment 8 | index 8 | crc 4 |
//
//	group    | salt 8 | offset 8 | index 8 | term 8 | synced 8 | length 8 |
//	         | run 8 | previous 4 | digest 4 | crc 4 | record ... | zeros |
//
//	record   | length 4 | crc 4 | bytes |
//
// A record's crc covers its bytes; every other crc covers the fields before it.
//
// The salt is drawn anew whenever a file becomes a segment. With the offset, it
// tells a group from stale bytes and from a message that imitates one. The size
// is what the file had when it was prepared; it may grow, but never shrinks.
//
// In a group, index counts from 1; term is for Raft, and is 0; synced is the
// highest index known to be durable when the group was written; length is that
// of the records together; run is drawn at each Open; and digest covers the
// length and crc of every record. A group's chain value is the checksum of its
// fields from index to digest, and the next group repeats it as previous.
//
// A mark says that the group with that index was committed in that segment. It
// is written when the journal has moved on to another segment, and at Close,
// so that the loss of the journal's end is noticed.
//
// # Recovery
//
// Open follows the chain from the caller's position to the first group that is
// not whole. If a later group or a mark shows that this one had been synced,
// that is damage, and Open fails. Otherwise it was torn and never confirmed, and
// is erased. A group whose write or sync failed may stand again, with the same
// index and chain value, at the start of a later segment; it is replayed once.
// The last group is written again before it is synced, because an earlier
// process's failed sync may have left it only in the page cache.
package journal
