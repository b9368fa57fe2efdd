package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/setting"
	"github.com/onceward/onceward/internal/stores"
)

// Store opens the store at l as its service would, and reports what the store's own
// start-up checks refuse or warn of.
func Store(ctx context.Context, l stores.Location) []Finding {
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
		r.add(OK, "settings", passed(l.Kind), "")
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
		r.judgeStore(ctx, store, l.Name)
	}
	return r.findings
}

func passed(kind stores.Kind) string {
	if kind == stores.Redis {
		return "it evicts no key, and syncs each write to its append-only file"
	}
	return "it syncs each commit"
}

func (r *report) judgeStore(ctx context.Context, store *stores.Store, name string) {
	if store.Unguarded {
		r.add(Warning, "replicas", "the master has replicas, and takes writes without them, which a failover then loses",
			"set min-replicas-to-write to the number of replicas")
	}
	if name == "" {
		return
	}
	r.add(OK, "store", fmt.Sprintf("store %q is there, in the format of this release", name), "")
	if store.SQL == nil {
		return
	}
	switch w, err := store.SQL.Waiting(ctx); {
	case err != nil:
		r.add(Failure, "parked", err.Error(), "see that the server is up, and that this user may read Onceward's tables")
	case w.Messages > 0:
		r.add(Warning, "parked", fmt.Sprintf("messages parked: %d, of which for a person: %d, the oldest since %s",
			w.Messages, w.Permanent, w.Since.UTC().Format(time.RFC3339)), "see onceward parked list")
	default:
		r.add(OK, "parked", "no message is parked", "")
	}
}

// warnings makes a finding of each warning that a store logs as it opens. Those say
// what to change after their last colon.
type warnings struct {
	mu     sync.Mutex
	report *report
}

func (*warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w *warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w *warnings) WithGroup(string) slog.Handler                  { return w }

func (w *warnings) Handle(_ context.Context, record slog.Record) error {
	found, fix := record.Message, ""
	if at := strings.LastIndex(found, ": "); at >= 0 {
		found, fix = found[:at], found[at+len(": "):]
	}
	for attr := range record.Attrs {
		found += "; " + attr.String()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report.add(Warning, "settings", found, fix)
	return nil
}
