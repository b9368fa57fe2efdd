package sqldedup

import (
	"errors"
	"fmt"
	"strings"
)

// ErrStatementRefused means that a handler tried a statement that could end the
// transaction on MySQL, and so commit claims without their writes.
var ErrStatementRefused = errors.New("statement could end the handler's transaction")

// mariaCode opens what only MariaDB runs, and MySQL takes for a comment.
const mariaCode = "/*M!"

// vetMySQL lets through only the kinds of statement known never to commit. It
// guards against mistakes, not against a handler that means harm.
func vetMySQL(query string, allowProcedures bool) error {
	for rest := query; rest != ""; {
		var statement string
		statement, rest = cutStatement(rest)
		verb, tail := cutWord(statement)
		second, _ := cutWord(tail)
		allowed := false
		switch strings.ToUpper(verb) {
		case "", "INSERT", "UPDATE", "SELECT", "DELETE", "REPLACE", "WITH", "VALUES", "TABLE",
			"DO", "SHOW", "EXPLAIN", "DESCRIBE", "DESC", "SAVEPOINT", "RELEASE", "SIGNAL":
			allowed = true
		case "ROLLBACK":
			allowed = strings.EqualFold(second, "TO")
		case "CREATE", "DROP":
			allowed = strings.EqualFold(second, "TEMPORARY")
		case "SET":
			if strings.EqualFold(second, "STATEMENT") {
				if err := vetMySQL(cutSettings(tail), allowProcedures); err != nil {
					return err
				}
			}
			allowed = !strings.EqualFold(second, "PASSWORD") && !strings.EqualFold(second, "DEFAULT") &&
				!strings.Contains(strings.ToLower(tail), "autocommit")
		case "CALL":
			if !allowProcedures {
				return fmt.Errorf("%w: CALL; if the procedure never commits, set Config.AllowProcedures",
					ErrStatementRefused)
			}
			allowed = true
		}
		if !allowed {
			return fmt.Errorf("%w: %s", ErrStatementRefused, verb)
		}
	}
	return nil
}

// cutSettings returns the statement that MariaDB's SET STATEMENT ... FOR runs.
func cutSettings(sql string) string {
	for word := ""; sql != "" && !strings.EqualFold(word, "FOR"); {
		word, sql = cutWord(sql)
	}
	return sql
}

// cutStatement splits sql at its first semicolon outside quotes and comments.
func cutStatement(sql string) (first, rest string) {
	if !strings.Contains(sql, ";") {
		return sql, ""
	}
	for i := 0; i < len(sql); {
		if sql[i] == ';' {
			return sql[:i], sql[i+1:]
		}
		i += max(1, commentSize(sql[i:]), quotedSize(sql[i:]))
	}
	return sql, ""
}

// cutWord returns the first run of letters outside comments, and what follows it.
func cutWord(sql string) (word, rest string) {
	start := 0
	for start < len(sql) && !isLetter(sql[start]) {
		if strings.HasPrefix(sql[start:], mariaCode) {
			start += len(mariaCode)
		} else {
			start += max(1, commentSize(sql[start:]))
		}
	}
	end := start
	for end < len(sql) && isLetter(sql[end]) {
		end++
	}
	return sql[start:end], sql[end:]
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// commentSize returns the length of the comment that sql starts with, or 0.
// What opens with "/*!" or mariaCode is no comment: the server runs it.
func commentSize(sql string) int {
	var opener, closer string
	switch {
	case strings.HasPrefix(sql, "/*") && !strings.HasPrefix(sql, "/*!") && !strings.HasPrefix(sql, mariaCode):
		opener, closer = "/*", "*/"
	case sql[0] == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
		closer = "\n"
	default:
		return 0
	}
	_, after, _ := strings.Cut(sql[len(opener):], closer)
	return len(sql) - len(after)
}

// quotedSize returns the length of the quoted text that sql starts with, or 0.
func quotedSize(sql string) int {
	quote := sql[0]
	if quote != '\'' && quote != '"' && quote != '`' {
		return 0
	}
	for i := 1; i < len(sql); i++ {
		if sql[i] == quote {
			return i + 1
		}
		if sql[i] == '\\' && quote != '`' {
			i++
		}
	}
	return len(sql)
}
