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
// docs/storage.md draws the format.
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
//
// [Walk] reads the same chain without writing, and goes on past damage.
package journal
