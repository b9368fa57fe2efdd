package shoptest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	patience  = 2 * time.Minute
	pollEvery = 10 * time.Millisecond
)

var opened = regexp.MustCompile(`^The shop is open at (http://\S+)/ `)

// Server is a shop that runs with --serve.
type Server struct {
	// URL has no slash at its end.
	URL string

	tb          testing.TB
	cmd         *exec.Cmd
	client      *http.Client
	report, log strings.Builder
	logging     sync.WaitGroup
}

// Serve starts cmd and returns once the shop is open. It is killed when the test ends.
func Serve(tb testing.TB, cmd *exec.Cmd) *Server {
	tb.Helper()
	s := &Server{tb: tb, cmd: cmd, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}}
	cmd.Stdout = &s.report
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { s.Stop(os.Kill) })
	log := bufio.NewReader(pipe)
	for s.URL == "" {
		line, err := log.ReadString('\n')
		if s.log.WriteString(line); err != nil {
			tb.Fatalf("the shop did not open:\n%s", &s.log)
		}
		if match := opened.FindStringSubmatch(line); match != nil {
			s.URL = match[1]
		}
	}
	s.logging.Go(func() { _, _ = log.WriteTo(&s.log) })
	return s
}

// Stop sends a signal, and returns the exit status and the two outputs once the shop has ended.
func (s *Server) Stop(signal os.Signal) (status int, report, log string) {
	_ = s.cmd.Process.Signal(signal) // fails only if the process has ended
	s.logging.Wait()
	_ = s.cmd.Wait() // ProcessState tells
	return s.cmd.ProcessState.ExitCode(), s.report.String(), s.log.String()
}

// Close presses Ctrl-C, and fails the test unless the report ends with the Verdict.
func (s *Server) Close() (report, log string) {
	s.tb.Helper()
	status, report, log := s.Stop(os.Interrupt)
	if status != 0 || !strings.HasSuffix(report, Verdict) {
		s.tb.Fatalf("exit status %d\n%s%s", status, log, report)
	}
	return report, log
}

// Answer is an HTTP response. If there was none, Status is 0 and Body has the error.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// WithHeaders adds headers, each as "Name: value", to request.
func WithHeaders(request *http.Request, headers []string) *http.Request {
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	return request
}

// Ask sends a request, with headers as for WithHeaders.
func (s *Server) Ask(method, path, body string, headers ...string) Answer {
	request, err := http.NewRequestWithContext(s.tb.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return Answer{Body: err.Error()}
	}
	response, err := s.client.Do(WithHeaders(request, headers))
	if err != nil {
		return Answer{Body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return Answer{Body: err.Error()}
	}
	return Answer{response.StatusCode, response.Header, string(text)}
}

// Post sends an order under a key.
func (s *Server) Post(key, order string) Answer {
	return s.Ask(http.MethodPost, "/orders", order, "Idempotency-Key: "+key)
}

// Expect fails the test unless a has that status, and its body or a problem's detail holds text.
func (a Answer) Expect(tb testing.TB, status int, text string) Answer {
	tb.Helper()
	var problem struct{ Detail string }
	_ = json.Unmarshal([]byte(a.Body), &problem) // other answers have no detail
	if a.Status != status || !strings.Contains(a.Body, text) && !strings.Contains(problem.Detail, text) {
		tb.Errorf("got %d %.400s; want %d with %s", a.Status, a.Body, status, text)
	}
	return a
}

// Await asks for path until the answer matches pattern.
func (s *Server) Await(path, pattern string) {
	s.tb.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		a := s.Ask(http.MethodGet, path, "")
		if wanted.MatchString(a.Body) {
			return
		}
		if a.Status == 0 || time.Now().After(deadline) {
			s.tb.Fatalf("%s never matched %s: %d %s", path, pattern, a.Status, a.Body)
		}
	}
}
