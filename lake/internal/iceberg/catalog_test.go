package iceberg

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestAnErrorNeverRepeatsACatalogsPassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	for _, form := range []string{
		"postgresql://ann:sesame@%s/db", "postgres://ann:open%%20sesame@%s/db", "postgresql://ann:%%zz sesame@%s/db",
		"postgresql+psycopg2://ann:a@sesame@%s/db", "jdbc:postgresql://%s/db?user=ann&password=sesame",
		"postgresql://%s/db?sslpassword=sesame&sslmode=wrong", "mysql://ann:sesame@%s/db",
		"mysql://ann@server:sesame@%s/db", "host=%s password = sesame", "mysql://%s/db?password=open&sesame",
		"http://ann:sesame/open@%s", "http://ann:sesame@%s",
	} {
		address := fmt.Sprintf(form, listener.Addr())
		_, err := Open(t.Context(), Config{Table: "db.docs", Catalog: address})
		if err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestEachSpellingOfPostgreSQLKeepsItsPassword(t *testing.T) {
	for address, want := range map[string]string{
		"jdbc:postgresql://127.0.0.1/db?user=ann&password=open+sesame%2B1": "open sesame+1",
		"postgresql+psycopg2://ann:a+b@127.0.0.1/db?sslmode=disable":       "a+b",
		"postgres://127.0.0.1/db?password=a+b":                             "a+b",
	} {
		config, err := pgx.ParseConfig(forLibpq(address))
		check(t, err)
		if config.Password != want {
			t.Errorf("%s: %q", address, config.Password)
		}
	}
}
