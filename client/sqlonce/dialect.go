package sqlonce

import "slices"

// Dialect is a kind of database.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql"
	// SQLite needs a busy timeout on its connections if several write at once.
	SQLite Dialect = "sqlite"
)

// Schema returns the statements that [Ledger.CreateTable] runs.
func (d Dialect) Schema() []string { return slices.Clone(dialects[d].schema) }

type statements struct {
	schema []string
	// record affects no row if the id is there. It must not fail instead, since
	// each driver reports a duplicate key in its own way.
	record string
	prune  string
}

var standardSchema = []string{
	`CREATE TABLE IF NOT EXISTS spillway_handled (
	consumer      TEXT   NOT NULL,
	message_id    TEXT   NOT NULL,
	handled_at_ms BIGINT NOT NULL,
	PRIMARY KEY (consumer, message_id)
)`,
	`CREATE INDEX IF NOT EXISTS spillway_handled_age ON spillway_handled (consumer, handled_at_ms)`,
}

const (
	intoTable = ` INTO spillway_handled (consumer, message_id, handled_at_ms) `
	fromTable = ` FROM spillway_handled `
)

var dialects = map[Dialect]statements{
	PostgreSQL: {
		schema: standardSchema,
		record: `INSERT` + intoTable + `VALUES ($1, $2, $3) ON CONFLICT (consumer, message_id) DO NOTHING`,
		prune:  `DELETE` + fromTable + `WHERE consumer = $1 AND handled_at_ms < $2`,
	},
	SQLite: {
		schema: standardSchema,
		record: `INSERT` + intoTable + `VALUES (?, ?, ?) ON CONFLICT (consumer, message_id) DO NOTHING`,
		prune:  `DELETE` + fromTable + `WHERE consumer = ? AND handled_at_ms < ?`,
	},
	MySQL: {
		// The columns are binary because MySQL compares text without regard to case.
		schema: []string{`CREATE TABLE IF NOT EXISTS spillway_handled (
	consumer      VARBINARY(255) NOT NULL,
	message_id    VARBINARY(512) NOT NULL,
	handled_at_ms BIGINT         NOT NULL,
	PRIMARY KEY (consumer, message_id),
	INDEX spillway_handled_age (consumer, handled_at_ms)
) ENGINE = InnoDB`},
		// ON DUPLICATE KEY UPDATE would count a duplicate as a row under clientFoundRows.
		record: `INSERT IGNORE` + intoTable + `VALUES (?, ?, ?)`,
		prune:  `DELETE` + fromTable + `WHERE consumer = ? AND handled_at_ms < ?`,
	},
}
