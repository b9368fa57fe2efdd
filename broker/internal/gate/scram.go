package gate

import (
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"strings"

	"github.com/xdg-go/scram"
)

// scramLogin is one run of RFC 5802.
type scramLogin struct {
	newHash scram.HashGeneratorFcn
	talk    *scram.ServerConversation
	stored  scram.StoredCredentials
	// The first message of each side, once the client's has been accepted.
	opening, challenge string
}

func (u *users) scram(mechanism string) Exchange {
	l := &scramLogin{newHash: scramHash(mechanism)}
	server, _ := l.newHash.NewServer(func(name string) (scram.StoredCredentials, error) { // which never fails
		l.stored = u.find(name).scram[mechanism]
		l.stored.KeyFactors = u.factors(mechanism, name)
		return l.stored, nil
	})
	l.talk = server.NewConversation()
	return l.step
}

func (l *scramLogin) step(message []byte) ([]byte, string, error) {
	answer, err := l.talk.Step(string(message))
	switch as := l.talk.AuthzID(); {
	case as != "" && as != l.talk.Username():
	case l.talk.Valid():
		return []byte(answer), l.talk.Username(), nil
	case l.challenge != "":
		if answer, ok := l.finishDoubled(string(message)); ok {
			return []byte(answer), l.talk.Username(), nil
		}
	case err == nil:
		l.opening, l.challenge = string(message), answer
		return []byte(answer), "", nil
	}
	return nil, "", errCredentials
}

// finishDoubled checks the last message of older librdkafka, which puts its own
// nonce before the joint one. The proof covers our fresh nonce all the same.
func (l *scramLogin) finishDoubled(final string) (answer string, ok bool) {
	opening := strings.Split(l.opening, ",") // binding flag, whom to act as, name, nonce
	joint, _, _ := strings.Cut(strings.TrimPrefix(l.challenge, "r="), ",")
	due := "c=" + base64.StdEncoding.EncodeToString([]byte(opening[0]+","+opening[1]+",")) + "," + opening[3] + joint
	encoded, ok := strings.CutPrefix(final, due+",p=")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil || len(key) != len(l.stored.StoredKey) {
		return "", false
	}
	signed := strings.Join(append(opening[2:], l.challenge, due), ",")
	subtle.XORBytes(key, key, sign(l.newHash, l.stored.StoredKey, signed))
	hash := l.newHash()
	hash.Write(key)
	if !hmac.Equal(hash.Sum(nil), l.stored.StoredKey) {
		return "", false
	}
	return "v=" + base64.StdEncoding.EncodeToString(sign(l.newHash, l.stored.ServerKey, signed)), true
}
