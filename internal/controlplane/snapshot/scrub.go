package snapshot

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	certutil "k8s.io/client-go/util/cert"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/certs"
)

// scrubber takes a cluster's own credentials out of the objects that it stores.
type scrubber struct {
	literals [][]byte
	keyID    []byte
}

// shortestLiteral is too long to turn up by chance. A token has 26 characters.
const shortestLiteral = 20

func newScrubber(secrets controlplane.Credentials) *scrubber {
	s := &scrubber{keyID: []byte(secrets.KeyID)}
	// A key is looked for line by line, since YAML indents its lines and JSON escapes their ends.
	for _, secret := range secrets.Texts {
		for line := range bytes.SplitSeq([]byte(secret), []byte("\n")) {
			if len(line) >= shortestLiteral && !bytes.HasPrefix(line, []byte("-----")) {
				s.literals = append(s.literals, line)
			}
		}
	}
	return s
}

// clean may change the value in place. blanked says that it held a copy that nothing will renew.
func (s *scrubber) clean(value []byte) (_ []byte, blanked bool, err error) {
	if bytes.HasPrefix(value, []byte("k8s:enc:")) {
		return nil, false, errors.New("the cluster encrypts what it stores, so its own tokens cannot be left out of a snapshot")
	}
	if value, err = withoutIssued(value); err != nil {
		return nil, false, err
	}
	// A kubeconfig in a Secret's last-applied annotation has its token in base64, and a key in it twice so.
	const encodings = 2
	return value, s.blank(value, encodings), nil
}

// withoutIssued empties what the cluster itself put into a Secret: an account's
// token, which the restored one issues anew, or the key of a process under test.
func withoutIssued(value []byte) ([]byte, error) {
	if !bytes.Contains(value, []byte("Secret")) || !bytes.Contains(value, []byte(corev1.SecretTypeServiceAccountToken)) && !bytes.Contains(value, []byte(corev1.TLSPrivateKeyKey)) {
		return value, nil
	}
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil) // what cannot be decoded is of another kind
	secret, isSecret := object.(*corev1.Secret)
	switch {
	case isSecret && secret.Type == corev1.SecretTypeServiceAccountToken && len(secret.Data[corev1.ServiceAccountTokenKey]) > 0:
		delete(secret.Data, corev1.ServiceAccountTokenKey)
		secret.Immutable = nil // or it could never get another
	case isSecret && issuedByUs(secret.Data[corev1.TLSCertKey]):
		secret.Data[corev1.TLSPrivateKeyKey] = []byte{}
	default:
		return value, nil
	}
	// The API server reads either encoding, whichever it writes.
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return runtime.Encode(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), secret)
}

func issuedByUs(certificate []byte) bool {
	chain, err := certutil.ParseCertsPEM(certificate)
	return err == nil && chain[0].Issuer.CommonName == certs.Issuer
}

// signedToken ends with the 64 bytes of an ES256 signature. What follows them may
// look like more of it and yet be the next field of a protobuf message.
var signedToken = regexp.MustCompile(`(eyJ[\w-]+)\.eyJ[\w-]+\.[\w-]{86}`)

// blank overwrites each credential with as many x's, which leaves JSON, CBOR and protobuf valid.
func (s *scrubber) blank(data []byte, encodings int) (found bool) {
	overwrite := func(from, to int) {
		found = true
		copy(data[from:to], bytes.Repeat([]byte("x"), to-from))
	}
	for _, literal := range s.literals {
		for at := bytes.Index(data, literal); at >= 0; at = bytes.Index(data, literal) {
			overwrite(at, at+len(literal))
		}
	}
	for _, match := range signedToken.FindAllSubmatchIndex(data, -1) {
		if header, _ := base64.RawURLEncoding.AppendDecode(nil, data[match[2]:match[3]]); bytes.Contains(header, s.keyID) {
			overwrite(match[0], match[1])
		}
	}
	if encodings == 0 {
		return found
	}
	for run := range bytes.FieldsFuncSeq(data, notBase64) {
		// The bytes before an encoded text, such as its length, may look like a part of it.
		for skip := 0; skip < 4 && len(run)-skip >= shortestLiteral*4/3; skip++ {
			found = s.blankEncoded(run[skip:], encodings-1) || found
		}
	}
	return found
}

func notBase64(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '+' && r != '/'
}

// blankEncoded rewrites only the groups of four that change, since the last may not be base64 at all.
func (s *scrubber) blankEncoded(encoded []byte, encodings int) bool {
	plain, _ := base64.RawStdEncoding.AppendDecode(nil, encoded) // it fails only on one character left over
	before := bytes.Clone(plain)
	if !s.blank(plain, encodings) {
		return false
	}
	for at := 0; at < len(plain); at += 3 {
		if end := min(at+3, len(plain)); !bytes.Equal(plain[at:end], before[at:end]) {
			base64.RawStdEncoding.Encode(encoded[at/3*4:], plain[at:end])
		}
	}
	return true
}
