package main

import (
	"bufio"
	"context"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_HELLO") != "" {
		main()
		return
	}
	m.Run()
}

func TestOrderSentTwiceIsBookedOnce(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, must(os.Executable()))
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), "RUN_HELLO=1"), t.Output()
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())
	for lines.Scan() {
		if lines.Text() == "booking order-8" {
			check(cmd.Process.Signal(os.Interrupt))
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	db := must(sql.Open("sqlite", filepath.Join(cmd.Dir, "hello-data", "shop.db")))
	var booked string
	check(db.QueryRow("SELECT group_concat(id) FROM bookings").Scan(&booked), db.Close())
	if booked != "order-7,order-8" {
		t.Errorf("booked %s", booked)
	}
}

func TestReadmeShowsThisProgram(t *testing.T) {
	body := regexp.MustCompile(`(?s)func main\(\) \{.*?\n\}\n`)
	if shown := body.Find(must(os.ReadFile("../../README.md"))); string(shown) != string(body.Find(must(os.ReadFile("main.go")))) {
		t.Errorf("the README shows another program:\n%s", shown)
	}
}
