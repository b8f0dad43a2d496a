// Package certs makes the short chain of trust that a loopback server needs.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The files that WriteServing creates, named as in a TLS Secret.
const (
	CAFile   = "ca.crt"
	CertFile = "tls.crt"
	KeyFile  = "tls.key"
)

// Issuer is the common name of every CA that WriteServing makes.
const Issuer = "scalesim-ca"

// WriteServing writes a new CA and a serving certificate for loopback and the
// given DNS names into dir, and returns the CA as PEM. The CA's key is thrown
// away, so it can never sign anything else.
func WriteServing(dir string, names ...string) ([]byte, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr, os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	ca, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: Issuer, NotBefore: time.Now().Add(-time.Hour)}, caKey)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    append([]string{"localhost"}, names...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   ca.NotBefore,
		// macOS refuses serving certificates that last longer than 825 days.
		NotAfter:    ca.NotBefore.AddDate(0, 0, 800),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca, key.Public(), caKey)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	caPEM := encode(ca.Raw)
	return caPEM, errors.Join(
		os.WriteFile(filepath.Join(dir, CAFile), caPEM, 0o600),
		os.WriteFile(filepath.Join(dir, CertFile), encode(der), 0o600),
		os.WriteFile(filepath.Join(dir, KeyFile), keyPEM, 0o600),
	)
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
}
