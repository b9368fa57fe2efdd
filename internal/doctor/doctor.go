// Package doctor checks a deployment against the conditions of Onceward's promise. It changes nothing.
package doctor

// Level is how a check came out.
type Level string

const (
	// OK means that there is nothing to change.
	OK Level = "ok"
	// Warning means that the promise holds, with a cost or a limit worth knowing.
	Warning Level = "warning"
	// Failure means that a message can be lost or doubled, or that the check could not be made.
	Failure Level = "failure"
)

// Finding is the result of one check.
type Finding struct {
	Level Level `json:"level"`
	// Subject is what was checked, such as "topic orders".
	Subject string `json:"subject"`
	// Check names the check, for a program.
	Check string `json:"check"`
	// Found says how things are. Fix says what to change, unless the level is OK.
	Found string `json:"found"`
	Fix   string `json:"fix,omitempty"`
}

// report gathers the findings about one subject.
type report struct {
	subject  string
	findings []Finding
}

func (r *report) add(level Level, check, found, fix string) {
	r.findings = append(r.findings, Finding{level, r.subject, check, found, fix})
}
