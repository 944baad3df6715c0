// Package tlsconfig is the `tls` setting that every connection shares.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"millrace/internal/fault"
)

// Config turns TLS on. `tls: true` checks the server against the system's roots.
type Config struct {
	Enabled    *bool  `yaml:"enabled,shorthand"`
	CA         string `yaml:"ca,path"`
	Cert       string `yaml:"cert,path"`
	Key        string `yaml:"key,path"`
	ServerName string `yaml:"server_name"`
	SkipVerify bool   `yaml:"insecure_skip_verify"`
}

// Load returns the settings for a connection to host, or nil if TLS is off.
func (c *Config) Load(host string) (*tls.Config, error) {
	if c == nil || c.Enabled != nil && !*c.Enabled {
		return nil, nil
	}
	config := &tls.Config{ServerName: host, InsecureSkipVerify: c.SkipVerify, MinVersion: tls.VersionTLS12}
	if c.ServerName != "" {
		config.ServerName = c.ServerName
	}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		config.RootCAs = x509.NewCertPool()
		if err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New(c.CA + " holds no certificate")
		}
		if err != nil {
			return nil, fault.Fix(fmt.Errorf("tls.ca: %w", err), "give the PEM file of the authority that signed the server's certificate")
		}
	}
	if c.Cert != "" || c.Key != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fault.Fix(fmt.Errorf("tls.cert and tls.key: %w", err), "give both, as PEM files of one key pair")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
