package log

import "slices"

// cachedIndexes is how many full segments of a log have their index in memory.
const cachedIndexes = 8

// indexOf returns segment i's. The layout must be held, and mu, which it may release for a while.
func (l *Log) indexOf(i int) (*index, error) {
	s := l.segments[i]
	if s.index != nil {
		return s.index, nil
	}
	l.mu.Unlock()
	sum, err := l.summaryOf(i)
	l.mu.Lock()
	if err != nil {
		return nil, err
	}
	if s.index == nil {
		s.outline, s.index = sum.Outline, &sum.Index
		l.cache(s)
	}
	return s.index, nil
}

// outlineOf is to be called as indexOf is.
func (l *Log) outlineOf(i int) (o outline, err error) {
	if l.segments[i].Size == 0 {
		_, err = l.indexOf(i)
	}
	return l.segments[i].outline, err
}

// cache notes that full segment s has its index in memory, and drops another's.
func (l *Log) cache(s *segment) {
	if len(l.cached) == cachedIndexes {
		l.cached[0].index = nil
		l.cached = slices.Delete(l.cached, 0, 1)
	}
	l.cached = append(l.cached, s)
}

// inspect locks the log for indexOf and outlineOf.
func (l *Log) inspect() (unlock func()) {
	l.layout.RLock()
	l.mu.Lock()
	return func() {
		l.mu.Unlock()
		l.layout.RUnlock()
	}
}
