package testbroker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// clientPEM is the client's half of a TLS set-up.
type clientPEM struct {
	authority, certificate, key string
}

// newCertificates makes an authority, and with it certificates for a loopback broker and a client.
func newCertificates(requireClient bool) (*tls.Config, clientPEM, error) {
	authority, err := issue(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "eddy test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, clientPEM{}, err
	}
	broker, err := issue(authority, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, clientPEM{}, err
	}
	client, err := issue(authority, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, clientPEM{}, err
	}
	clientKey, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	if err != nil {
		return nil, clientPEM{}, err
	}

	config := &tls.Config{Certificates: []tls.Certificate{*broker}, MinVersion: tls.VersionTLS12}
	if requireClient {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = x509.NewCertPool()
		config.ClientCAs.AddCert(authority.Leaf)
	}
	return config, clientPEM{
		authority:   encodePEM("CERTIFICATE", authority.Leaf.Raw),
		certificate: encodePEM("CERTIFICATE", client.Leaf.Raw),
		key:         encodePEM("PRIVATE KEY", clientKey),
	}, nil
}

// issue signs template for a new key. With no issuer, the certificate signs itself.
func issue(issuer *tls.Certificate, template *x509.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
