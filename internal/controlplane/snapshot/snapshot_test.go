package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/certs"
)

const database = "what etcd holds"

func sample(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, Manifest{Owner: "embedded-lab"}, io.NewSectionReader(strings.NewReader(database), 0, int64(len(database)))); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(file []byte) (string, error) {
	r, err := Open(bytes.NewReader(file))
	if err != nil {
		return "", err
	}
	var content strings.Builder
	err = r.Extract(&content)
	return r.Owner + ": " + content.String(), err
}

func TestNoDamagePassesUnnoticed(t *testing.T) {
	file, want := sample(t), "embedded-lab: "+database
	if got, err := read(file); got != want || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	for at := range file {
		if _, err := read(file[:at]); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrForeign) {
			t.Errorf("cut at %d: %v", at, err)
		}
		// Some bits, such as those of gzip's time stamp, mean nothing.
		for bit := range 8 {
			flipped := bytes.Clone(file)
			flipped[at] ^= 1 << bit
			if got, err := read(flipped); err == nil && got != want {
				t.Errorf("bit %d of byte %d gave %q", bit, at, got)
			}
		}
	}
	if _, err := read(append(file, "more"...)); !errors.Is(err, ErrDamaged) {
		t.Errorf("with more after its end: %v", err)
	}
}

func archive(namesAndContents ...string) []byte {
	var file bytes.Buffer
	compressed := gzip.NewWriter(&file)
	w := tar.NewWriter(compressed)
	for i := 0; i < len(namesAndContents); i += 2 {
		_ = w.WriteHeader(&tar.Header{Name: namesAndContents[i], Size: int64(len(namesAndContents[i+1]))})
		_, _ = io.WriteString(w, namesAndContents[i+1])
	}
	_, _ = w.Close(), compressed.Close()
	return file.Bytes()
}

func TestOtherArchivesAreRefused(t *testing.T) {
	const manifest = `{"formatVersion": 1, "owner": "a", "sha256": "00"}`
	for want, file := range map[string][]byte{
		"not a scalesim snapshot":     archive("../notes.txt", "text"),
		"a newer scalesim saved it":   archive(manifestName, `{"formatVersion": 2, "owner": []}`),
		"lacks its formatVersion":     archive(manifestName, `{}`),
		"no etcd.db":                  archive(manifestName, manifest),
		"does not match its checksum": archive(manifestName, manifest, databaseName, database),
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(_ *testing.T, file []byte) { _, _ = read(file) })
}

func signed(keyID string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"ES256","kid":"`+keyID+`"}`)) + "." + encode([]byte(`{"sub":"robot"}`)) + "." + encode(bytes.Repeat([]byte{0xfb}, 64))
}

func TestCredentialsAreBlankedAndNothingElse(t *testing.T) {
	const token, keyLine = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "MHcCAQEEIBase64OfThePrivateScalar+/0123456789abcdefghijklmnopqrs"
	s := newScrubber(controlplane.Credentials{KeyID: "ours", Texts: []string{token, "-----BEGIN EC PRIVATE KEY-----\n" + keyLine + "\n"}})
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, secret := range []string{token, keyLine, signed("ours")} {
		// Every alignment, with and without padding, and between bytes that look like base64, as protobuf's can.
		for _, wrap := range []func(string) string{strings.Clone, encode, func(text string) string { return encode("key: " + encode(text) + "\n") }} {
			for n := range 4 * 3 * 3 {
				whole := func(text string) string { return "abc"[:n%4] + wrap(":::"[:n/4%3]+text+"\n\n"[:n/12]) + "2Z\x00" }
				got, blanked, err := s.clean([]byte(whole(secret)))
				if want := whole(strings.Repeat("x", len(secret))); string(got) != want || !blanked || err != nil {
					t.Fatalf("got %q, %t, %v\nwant %q", got, blanked, err, want)
				}
			}
		}
	}
	for _, other := range []string{signed("theirs"), encode(signed("theirs")), token[1:], "-----BEGIN EC PRIVATE KEY-----"} {
		if got, blanked, err := s.clean([]byte(other)); string(got) != other || blanked || err != nil {
			t.Errorf("%q became %q, %t, %v", other, got, blanked, err)
		}
	}
	if _, _, err := s.clean([]byte("k8s:enc:aescbc:v1:key:...")); err == nil {
		t.Error("an encrypted object was let through unseen")
	}
}

func TestWhatTheClusterIssuedIsLeftOut(t *testing.T) {
	dir := t.TempDir()
	_, writeErr := certs.WriteServing(dir)
	ours, readErr := os.ReadFile(filepath.Join(dir, certs.CertFile))
	if err := errors.Join(writeErr, readErr); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		secret corev1.Secret
		kept   bool
	}{
		"an account's token": {corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, Data: map[string][]byte{"token": []byte("value")}}, false},
		"a process's key":    {corev1.Secret{Data: map[string][]byte{"tls.crt": ours, "tls.key": []byte("value")}}, false},
		"the user's key":     {corev1.Secret{Data: map[string][]byte{"tls.crt": []byte("theirs"), "tls.key": []byte("value")}}, true},
		"the user's token":   {corev1.Secret{Data: map[string][]byte{"token": []byte("value")}}, true},
	} {
		stored, encodeErr := runtime.Encode(scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion), &test.secret)
		cleaned, cleanErr := withoutIssued(stored)
		object, decodeErr := runtime.Decode(scheme.Codecs.UniversalDeserializer(), cleaned)
		if err := errors.Join(encodeErr, cleanErr, decodeErr); err != nil {
			t.Fatal(err)
		}
		if data := object.(*corev1.Secret).Data; (len(data["token"])+len(data["tls.key"]) > 0) != test.kept {
			t.Errorf("%s: got %q", name, data)
		}
	}
}
