package replication

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"millrace/test/testenv"
)

// refused requires both run and check to name a problem and its remedy, and run
// to name only that one.
func (r *rig) refused(status int, words ...string) {
	r.t.Helper()
	words = append(words, "  fix: ")
	r.fails(r.start("check"), status, words...)
	run := r.start("run", "--until-caught-up")
	r.fails(run, status, words...)
	if text := run.Stderr(); strings.Count(text, "\n  fix: ") != 1 || strings.Contains(text, "-secret") {
		r.t.Errorf("want one remedy and no password on standard error:\n%s", text)
	}
}

func TestAMistakeInTheFileIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	nowhere := testenv.FreeAddress(t)
	for _, c := range []struct {
		name     string
		from, to settings
		status   int
		words    []string
	}{
		{"source password", settings{"password": "wrong-secret"}, nil, 1, []string{"password"}},
		{"sink password", nil, settings{"password": "wrong-secret"}, 1, []string{"password"}},
		{"source address", settings{"address": nowhere}, nil, 1, []string{nowhere}},
		{"sink address", nil, settings{"address": nowhere}, 1, []string{nowhere}},
		{"misspelt key", settings{"tabbles": "x"}, nil, 2, []string{"tabbles", "tables"}},
		{"unset variable", nil, settings{"password": "${MILLRACE_UNSET}"}, 2, []string{"MILLRACE_UNSET"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := mysql84.rig(t)
			r.replicate(plainTable)
			r.exec("DELETE FROM t WHERE id = 1")
			from, to := maps.Clone(r.from), maps.Clone(r.to)
			maps.Copy(r.from, c.from)
			maps.Copy(r.to, c.to)
			r.refused(c.status, c.words...)
			r.from, r.to = from, to
			r.succeeds("check")
			r.replicate()
		})
	}
}

func TestAServerSettingIsNamed(t *testing.T) {
	forEach(t, []pair{mysql84, mariaDB}, func(t *testing.T, p pair) {
		r := p.ownRig(t, "--skip-log-bin")
		r.exec(plainTable)
		r.refused(1, "log_bin")
		r.source.Options.Flags = nil
		r.source.Restart(t)
		r.session = r.source.Session(t, r.db)
		for _, c := range []struct{ name, bad, good string }{
			{"binlog_format", "STATEMENT", "ROW"}, {"binlog_format", "MIXED", "ROW"}, {"binlog_row_image", "MINIMAL", "FULL"},
		} {
			r.exec(fmt.Sprintf("SET GLOBAL %s = %s", c.name, c.bad))
			r.refused(1, c.name, c.good)
			r.exec(fmt.Sprintf("SET GLOBAL %s = %s", c.name, c.good))
		}

		r.exec("SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = NOBLOB")
		r.to["password"] = "wrong"
		r.fails(r.start("check"), 1, "binlog_format", "binlog_row_image", "password")
		r.exec("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL")
		r.to["password"] = testenv.Password
		r.replicate()
	})
}

// A session can change these after the server's own settings were checked.
func TestASessionThatLogsTooLittleStopsThePipeline(t *testing.T) {
	forEach(t, eachSource, func(t *testing.T, p pair) {
		source := p.ownSource(t)
		for name, value := range map[string]string{"binlog_format": "STATEMENT", "binlog_row_image": "MINIMAL"} {
			r := newRig(t, source, p.sharedTarget(t))
			r.replicate(plainTable, "CREATE DATABASE $db_other; CREATE TABLE $db_other.t LIKE t")
			r.replicate("SET "+name+" = "+value, "INSERT INTO $db_other.t VALUES (1, 1); UPDATE $db_other.t SET a = 2")

			r.exec("UPDATE t SET a = 987654321 WHERE id = 1", "SET "+name+" = DEFAULT", "DELETE FROM t WHERE id = 2")
			for range 2 {
				run := r.start("run", "--until-caught-up")
				r.fails(run, 1, "$db.t", name, "  fix: ")
				if strings.Contains(run.Output(), "987654321") {
					t.Errorf("the error holds a row's value:\n%s", run.Output())
				}
			}
			r.want(allOfT, "1|10", "2|20", "3|30")
			r.succeeds("skip-ddl")
			r.succeeds("recopy", "$db.t")
			r.replicate()
		}
	})
}

// certificate writes a self-signed certificate for db.test, and its key.
func certificate(t *testing.T) (certFile, keyFile string) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "db.test"}, DNSNames: []string{"db.test"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	write := func(kind string, der []byte) string {
		return testenv.WriteFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", private)
}

func TestTLSChecksCertificates(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	otherCert, _ := certificate(t)
	flags := []string{"--ssl-ca=" + cert, "--ssl-cert=" + cert, "--ssl-key=" + key}
	r := newRig(t, mysql84.ownSource(t, flags...), mariaDB.ownSource(t, flags...))
	const account = "CREATE USER secure IDENTIFIED BY '" + testenv.Password + "' REQUIRE SSL; GRANT ALL ON *.* TO secure"
	r.exec(account, plainTable)
	r.tamper(account)
	good := fmt.Sprintf("{ca: %q, server_name: db.test}", cert)
	ends := []settings{r.from, r.to}
	for _, end := range ends {
		end["user"], end["tls"] = "secure", good
	}
	for _, end := range ends {
		for _, bad := range []string{"true", fmt.Sprintf("{ca: %q}", cert), fmt.Sprintf("{ca: %q, server_name: db.test}", otherCert)} {
			end["tls"] = bad
			r.stops("certificate")
		}
		end["tls"] = good
	}
	r.replicate()
	r.replicate("DELETE FROM t WHERE id = 1")
}
