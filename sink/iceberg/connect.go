package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"millrace/internal/fault"
	"millrace/internal/mysqlconn"
	"millrace/internal/tlsconfig"
)

// Catalog is the `catalog` section.
type Catalog struct {
	Type string `yaml:"type,required"`
	URI  string `yaml:"uri"`
	// Name is a REST catalog's warehouse, Glue's catalog ID or a SQL catalog's name.
	Name string            `yaml:"name"`
	TLS  *tlsconfig.Config `yaml:"tls"`

	Token        string `yaml:"token"`
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
	TokenURL     string `yaml:"token_url"`
	Scope        string `yaml:"scope"`
	// SigV4 is the service name with which requests are signed.
	SigV4  string `yaml:"sigv4"`
	Region string `yaml:"region"`

	Address  mysqlconn.Address `yaml:"address"`
	User     string            `yaml:"user"`
	Password string            `yaml:"password"`
	Database string            `yaml:"database"`
}

// Validate checks that the type has what it needs.
func (c *Catalog) Validate() error {
	address, err := url.Parse(c.URI)
	isURL := err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
	switch {
	case c.Type != "rest" && c.Type != "glue" && c.Type != "sql":
		return fault.Fix(fmt.Errorf("there is no catalog of type %q", c.Type), "write rest, glue or sql, or leave `catalog` out to need none")
	case !isURL && (c.Type == "rest" || c.URI != ""):
		return fault.Fix(errors.New("`uri` is not a URL"), "give the catalog's address, from https:// up to but without /v1")
	case c.Type == "sql" && (c.Address == "" || c.User == "" || c.Database == ""):
		return fault.Fix(errors.New("a sql catalog is a MySQL database"), "set `address`, `user` and `database`")
	case c.SigV4 != "" && c.Token+c.ClientID != "", c.Token != "" && c.ClientID != "":
		return fault.Fix(errors.New("there is more than one way to log in"), "keep one of `token`, `client_id` and `sigv4`")
	}
	return nil
}

func (c *Config) connect(ctx context.Context) (_ catalog, err error) {
	var place warehouse
	if c.Lake.Warehouse != "" {
		if place.store, place.location, err = c.Lake.Open(ctx); err != nil {
			return nil, err
		}
	}
	settings := c.Catalog
	if settings == nil {
		return &directory{place}, nil
	} else if settings.Type == "sql" {
		return &pointerCatalog{place, &sqlCatalog{settings: settings, name: cmp.Or(settings.Name, "default")}}, nil
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 8, IdleConnTimeout: serviceTimeout}
	if transport.TLSClientConfig, err = settings.TLS.Load(""); err != nil {
		return nil, err
	}
	api := service{client: &http.Client{Transport: transport}, signAs: settings.SigV4}
	if settings.Type == "glue" {
		api.signAs = "glue"
	}
	if signer := c.Lake.S3; api.signAs != "" {
		signer.Region = cmp.Or(settings.Region, signer.Region)
		if api.aws, err = signer.AWS(ctx); err != nil {
			return nil, err
		}
	}
	if settings.Type == "rest" {
		return c.connectREST(ctx, api, place)
	}
	return &pointerCatalog{place, &glue{api, cmp.Or(settings.URI, "https://glue."+api.aws.Region+".amazonaws.com/"), settings.Name}}, nil
}
