package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/setting"
	"github.com/onceward/onceward/internal/stores"
)

// Store opens the store at l as its service would, and reports what the store's own
// start-up checks refuse or warn of. retention is the one that the store has recorded,
// or 0 if it has none or could not be asked.
func Store(ctx context.Context, l stores.Location) (_ []Finding, retention time.Duration) {
	r := &report{subject: string(l.Kind)}
	warnings := &warnings{report: r}
	store, err := stores.Open(ctx, l, stores.Options{Strict: true, Logger: slog.New(warnings)})
	problems := setting.ProblemsIn(err)
	for _, p := range problems {
		if server, ok := errors.AsType[setting.ServerError](err); ok {
			p.Found = "on " + server.Addr + ", " + p.Found
		}
		r.add(Failure, "settings", p.Found, p.Fix)
	}
	if unused := errors.Is(err, stores.ErrUnused); (err == nil || unused) && len(r.findings) == 0 {
		r.add(OK, "settings", passed(l), "")
	}
	switch {
	case len(problems) > 0:
	case errors.Is(err, stores.ErrUnused) && l.Name == "":
		r.add(Warning, "store", "the database has none of Onceward's tables", "unless the service has yet to start, give the database that it uses")
	case errors.Is(err, sqldedup.ErrSchema):
		r.add(Failure, "store", err.Error(), "mend the tables as this says, or restore them from a backup")
	case err != nil:
		r.add(Failure, "store", err.Error(), "give the address, login and store name that the service uses, and see that the server is up")
	default:
		defer store.Close()
		if r.judgeStore(ctx, store, l.Name); l.Name != "" {
			retention = r.readRetention(ctx, store)
		}
	}
	return r.findings, retention
}

// passed claims no more than the checks have seen.
func passed(l stores.Location) string {
	switch {
	case l.Kind == stores.SQLite:
		return "opened with this DSN, it syncs each commit"
	case l.Kind == stores.MySQL:
		return "it syncs each commit"
	case l.AssumeDurable:
		return "it reports no eviction, and is assumed to keep what is written"
	}
	return "it evicts no key, and syncs each write to its append-only file"
}

func (r *report) judgeStore(ctx context.Context, store *stores.Store, name string) {
	if store.Client != nil {
		r.judgeRedisReplicas(ctx, store.Client)
	}
	if name == "" {
		return
	}
	r.add(OK, "store", fmt.Sprintf("store %q is there, in the format of this release", name), "")
	found, err := describeParked(ctx, store)
	r.judgeWaiting("parked", found, err, "no message is parked", "see onceward parked list")

	found = ""
	since, err := store.FirstConflict(ctx)
	if !since.IsZero() {
		found = "messages that reused an id with other content were not applied, the oldest since " + since.UTC().Format(time.RFC3339)
	}
	r.judgeWaiting("conflicts", found, err, "no conflict waits", "see onceward parked list --conflicts")
}

// readRetention leaves the judging to the topics' checks.
func (r *report) readRetention(ctx context.Context, store *stores.Store) time.Duration {
	retention, err := store.RecordedRetention(ctx)
	r.judgeWaiting("retention", "", err, "it recognises resends "+span(retention), "")
	return retention
}

// judgeWaiting takes an empty found for none.
func (r *report) judgeWaiting(check, found string, err error, none, fix string) {
	switch {
	case err != nil:
		r.add(Failure, check, err.Error(), "see that the server is up, and that this user may read the store")
	case found != "":
		r.add(Warning, check, found, fix)
	default:
		r.add(OK, check, none, "")
	}
}

// describeParked returns "" if nothing is.
func describeParked(ctx context.Context, store *stores.Store) (string, error) {
	if store.Redis != nil {
		for p, err := range store.Redis.PartlyApplied(ctx) {
			return fmt.Sprintf("messages are partly applied, such as %q of %q", p.ID, p.Scope), err
		}
		return "", nil
	}
	w, err := store.SQL.Waiting(ctx)
	if w.Messages == 0 {
		return "", err
	}
	return fmt.Sprintf("messages parked: %d, of which for a person: %d, the oldest since %s",
		w.Messages, w.Permanent, w.Oldest.UTC().Format(time.RFC3339)), nil
}

// warnings makes a finding of each warning that a store logs as it opens.
type warnings struct {
	mu     sync.Mutex
	report *report
}

func (*warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w *warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w *warnings) WithGroup(string) slog.Handler                  { return w }

func (w *warnings) Handle(_ context.Context, record slog.Record) error {
	found, fix := record.Message, "look at the server's log"
	for attr := range record.Attrs {
		if attr.Key == setting.FixKey {
			fix = attr.Value.String()
		} else {
			found += "; " + attr.String()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report.add(Warning, "settings", found, fix)
	return nil
}
