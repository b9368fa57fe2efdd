// Package browsertest shows a page to headless Chromium. Whatever goes wrong fails the test.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const (
	patience            = 2 * time.Minute
	screenshotsVariable = "ONCEWARD_SCREENSHOTS"
)

// Page is a browser with one tab. Call its methods from the test's goroutine.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// Open starts the chromium on PATH, which can reach nothing but 127.0.0.1, and loads url. By the end of the
// test the page must have thrown no exception, and tried nothing that its Content-Security-Policy forbids,
// unless the complaint holds one of the expected texts.
func Open(t testing.TB, url string, expected ...string) *Page {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Chromium, as with apt-get install chromium: %v", err)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // without which it does not start as root
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		watching.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			excused := slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(fmt.Sprint(m), text) })
			if !excused && (m.IsException() || m.Type == chromedp.ConsoleError && m.Source != "network") {
				t.Errorf("the page reports: %s", m)
			}
		}
	})
	p := &Page{t, ctx}
	p.Resize(1200, 800)
	p.Visit(url)
	return p
}

func run[T any](p *Page, what string, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		ctx, cancel := context.WithTimeout(p.ctx, patience)
		defer cancel()
		text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("%s: %v; the page says:\n%s", what, err, text)
	}
	return result
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	return run(p, expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Await returns once a JavaScript condition holds, which it tries at each change of the document.
func (p *Page) Await(condition string) {
	p.t.Helper()
	Eval[bool](p, fmt.Sprintf(`new Promise((resolve) => {
		const check = () => { if (%s) { observer.disconnect(); resolve(true); } };
		const observer = new MutationObserver(check);
		observer.observe(document, {subtree: true, childList: true, attributes: true, characterData: true});
		check();
	})`, condition))
}

// AwaitText returns once an element that matches selector has just that text.
func (p *Page) AwaitText(selector, text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.textContent === %q)", selector, text))
}

// Texts returns the text of each element that matches selector.
func (p *Page) Texts(selector string) []string {
	p.t.Helper()
	return Eval[[]string](p, fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent)", selector))
}

// Click presses the mouse on the first element that matches selector, once that is visible.
func (p *Page) Click(selector string) {
	p.t.Helper()
	run(p, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Follow is Click for a link or a form's button. It returns once the next document has loaded.
func (p *Page) Follow(selector string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	if _, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS(selector))); err != nil {
		p.t.Fatalf("follow %s: %v", selector, err)
	}
}

// DoubleClick is Click, twice in a row.
func (p *Page) DoubleClick(selector string) {
	p.t.Helper()
	at := Eval[[2]float64](p, fmt.Sprintf(`(() => {
		const target = document.querySelector(%q);
		target.scrollIntoView({block: "center"});
		const box = target.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, selector))
	for count := 1; count <= 2; count++ {
		run(p, "double-click "+selector, chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(count)))
	}
}

// Visit loads another address in the tab.
func (p *Page) Visit(url string) {
	p.t.Helper()
	run(p, "load "+url, chromedp.Navigate(url))
}

// Type presses keys in the first element that matches selector.
func (p *Page) Type(selector, keys string) {
	p.t.Helper()
	run(p, "type in "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Resize sets the window's size, in CSS pixels.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	run(p, "resize", chromedp.EmulateViewport(width, height))
}

// Prefer sets the viewer's colour scheme to "light" or "dark".
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

// Screenshot saves the whole page as name.png, if ONCEWARD_SCREENSHOTS names a folder for it.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv(screenshotsVariable); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), run(p, "take a screenshot", chromedp.FullScreenshot(100)), 0o644); err != nil {
			p.t.Fatal(err)
		}
	}
}
