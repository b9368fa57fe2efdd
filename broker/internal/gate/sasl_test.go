package gate

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
)

func newGate(tb testing.TB, c Config) *Gate {
	tb.Helper()
	g, err := New(c, Placement{})
	must(tb, err)
	return g
}

func TestPlain(t *testing.T) {
	g := newGate(t, Config{Users: map[string]string{"app": "sesame", "job": "barley"}})
	for message, want := range map[string]string{
		"\x00app\x00sesame": "app", "app\x00app\x00sesame": "app",
		"job\x00app\x00sesame": "", "\x00app\x00barley": "", "\x00app\x00sesame\x00": "", "\x00app\x00": "",
		"\x00bot\x00sesame": "", "\x00\x00": "", "app\x00sesame": "", "": "",
	} {
		if _, user, err := g.Login(plain)([]byte(message)); user != want || errors.Is(err, errCredentials) != (want == "") {
			t.Errorf("%q: got %q, %v", message, user, err)
		}
	}
}

// tryScram returns the server's salt and iterations too.
func tryScram(t *testing.T, g *Gate, mechanism, name, password, as string) (user, factors string, err error) {
	t.Helper()
	client, err := scramHash(mechanism).NewClientUnprepped(name, password, as)
	must(t, err)
	talk, exchange := client.NewConversation(), g.Login(mechanism)
	for answer := []byte(nil); ; {
		message, err := talk.Step(string(answer))
		if must(t, err); talk.Done() {
			return user, factors, nil
		}
		if answer, user, err = exchange([]byte(message)); err != nil {
			return "", factors, err
		}
		if factors == "" {
			_, factors, _ = strings.Cut(string(answer), ",")
		}
	}
}

func TestScramTellsNothingOfWhoExists(t *testing.T) {
	const odd = "a=b,ü"
	g := newGate(t, Config{Users: map[string]string{odd: "sesame"}})
	for _, mechanism := range []string{scram256, scram512} {
		user, known, err := tryScram(t, g, mechanism, odd, "sesame", "")
		if user != odd || err != nil {
			t.Fatalf("%s: got %q, %v", mechanism, user, err)
		}
		_, _, wrong := tryScram(t, g, mechanism, odd, "barley", "")
		_, _, posing := tryScram(t, g, mechanism, odd, "sesame", "job")
		_, bot, unknown := tryScram(t, g, mechanism, "bot", "sesame", "")
		_, botAgain, _ := tryScram(t, g, mechanism, "bot", "barley", "")
		_, cron, _ := tryScram(t, g, mechanism, "cron", "sesame", "")
		for _, err := range []error{wrong, posing, unknown} {
			if err == nil || err.Error() != errCredentials.Error() {
				t.Errorf("%s: a refusal says %v", mechanism, err)
			}
		}
		if len(bot) != len(known) || bot != botAgain || bot == cron {
			t.Errorf("%s: a user gets %s, but others %s, %s and %s", mechanism, known, bot, botAgain, cron)
		}
	}
}

func TestScramTakesTheNonceThatOldLibrdkafkaDoubles(t *testing.T) {
	g := newGate(t, Config{Users: app})
	mac := func(key []byte, text string) []byte { return sign(sha256.New, key, text) }
	for _, tc := range []struct{ password, prefix, binding, want string }{
		{"sesame", "abc", "biws", "app"}, {"sesame", "", "biws", "app"},
		{"barley", "abc", "biws", ""}, {"sesame", "xyz", "biws", ""}, {"sesame", "abc", "eSws", ""},
	} {
		exchange := g.Login(scram256)
		challenge, _, err := exchange([]byte("n,,n=app,r=abc"))
		must(t, err)
		nonce, _, _ := strings.Cut(string(challenge[len("r="):]), ",")
		salted, err := pbkdf2.Key(sha256.New, tc.password, []byte(g.users.factors(scram256, "app").Salt), scramIterations, sha256.Size)
		must(t, err)
		final := "c=" + tc.binding + ",r=" + tc.prefix + nonce
		signed, proof := "n=app,r=abc,"+string(challenge)+","+final, mac(salted, "Client Key")
		stored := sha256.Sum256(proof)
		subtle.XORBytes(proof, proof, mac(stored[:], signed))
		answer, user, err := exchange([]byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)))
		if user != tc.want || user != "" && string(answer) != "v="+base64.StdEncoding.EncodeToString(mac(mac(salted, "Server Key"), signed)) {
			t.Errorf("%v: got %q, %q, %v", tc, answer, user, err)
		}
	}
}

func FuzzLogin(f *testing.F) {
	g := newGate(f, Config{Users: map[string]string{"app": "9Jq3 no fuzzer finds this 7xVb"}})
	f.Add([]byte("n,,n=app,r=abc"), []byte("c=biws,r=abc,p=AAAA"))
	f.Add([]byte("n,,n=app,r=x"), []byte("c=biws,r=xabc,p=AAAA"))
	f.Add([]byte("p=tls-unique,a=app,n=a=2Cb,r=,x=y"), []byte("c=,r=,p="))
	f.Add([]byte("app\x00app\x00guess"), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, mechanism := range g.Mechanisms {
			exchange := g.Login(mechanism)
			answer, user, err := exchange(first)
			if err == nil && user == "" {
				nonce, _, _ := strings.Cut(string(answer), ",") // or it would never get as far as the proof
				_, user, err = exchange([]byte(strings.Replace(string(second), "abc", nonce[len("r="):], 1)))
			}
			if user != "" || !errors.Is(err, errCredentials) {
				t.Fatalf("%s: got %q, %v", mechanism, user, err)
			}
		}
	})
}
