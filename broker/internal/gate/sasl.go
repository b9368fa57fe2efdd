package gate

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"hash"
	"slices"
	"strings"

	"github.com/xdg-go/scram"
)

const (
	plain    = "PLAIN"
	scram256 = "SCRAM-SHA-256"
	scram512 = "SCRAM-SHA-512"
	// scramIterations is Kafka's default, and the least that clients accept.
	scramIterations = 4096
)

// errCredentials is all that a failed login tells. It never quotes the client,
// whose name may be a password in the wrong field.
var errCredentials = errors.New("invalid username or password")

func scramHash(mechanism string) scram.HashGeneratorFcn {
	switch mechanism {
	case scram256:
		return scram.SHA256
	case scram512:
		return scram.SHA512
	}
	return nil
}

// users answers for an unknown name as for a known one with another password:
// by the same steps, and with a salt that stays the same.
type users struct {
	pepper []byte
	// accounts is keyed by the tag of a name, so that a look-up's time says nothing of names.
	accounts map[digest]account
	nobody   account
}

type account struct {
	password digest
	scram    map[string]scram.StoredCredentials
}

func newUsers(passwords map[string]string, mechanisms []string) (_ *users, err error) {
	u := &users{pepper: []byte(rand.Text()), accounts: map[digest]account{}}
	for name, password := range passwords {
		if u.accounts[u.tag("name", name)], err = u.newAccount(name, password, mechanisms); err != nil {
			return nil, err
		}
	}
	u.nobody, err = u.newAccount("", rand.Text(), mechanisms)
	return u, err
}

func (u *users) newAccount(name, password string, mechanisms []string) (account, error) {
	a := account{u.tag("password", password), map[string]scram.StoredCredentials{}}
	for _, mechanism := range mechanisms {
		if newHash := scramHash(mechanism); newHash != nil {
			client, err := newHash.NewClientUnprepped(name, password, "") // Kafka applies no SASLprep
			if err == nil {
				a.scram[mechanism], err = client.GetStoredCredentialsWithError(u.factors(mechanism, name))
			}
			if err != nil {
				return account{}, err
			}
		}
	}
	return a, nil
}

func (u *users) tag(label, text string) digest {
	return digest(sign(sha256.New, u.pepper, label+"\x00"+text))
}

func sign(newHash func() hash.Hash, key []byte, text string) []byte {
	mac := hmac.New(newHash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (u *users) factors(mechanism, name string) scram.KeyFactors {
	salt := u.tag(mechanism, name)
	return scram.KeyFactors{Salt: string(salt[:]), Iters: scramIterations}
}

func (u *users) find(name string) account {
	if a, ok := u.accounts[u.tag("name", name)]; ok {
		return a
	}
	return u.nobody
}

// Exchange is one login. Each call takes a message of the client's. The last
// returns the user, or an error.
type Exchange func(message []byte) (answer []byte, user string, err error)

// Login begins an Exchange, or returns nil if the mechanism is not offered.
func (g *Gate) Login(mechanism string) Exchange {
	switch {
	case !slices.Contains(g.Mechanisms, mechanism):
		return nil
	case mechanism == plain:
		return g.users.plain
	}
	return g.users.scram(mechanism)
}

// plain reads RFC 4616's message: whom to act as, the name and the password.
func (u *users) plain(message []byte) (answer []byte, user string, err error) {
	fields := strings.SplitN(string(message), "\x00", 3)
	if len(fields) != 3 {
		return nil, "", errCredentials
	}
	as, name := fields[0], fields[1]
	got, want := u.tag("password", fields[2]), u.find(name).password
	if !hmac.Equal(got[:], want[:]) || as != "" && as != name {
		return nil, "", errCredentials
	}
	return []byte{}, name, nil
}
