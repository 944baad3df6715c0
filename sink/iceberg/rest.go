package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"millrace/internal/change"
	"millrace/internal/fault"
	"millrace/sink/lake"
)

// rest is a catalog that speaks Iceberg's REST protocol.
type rest struct {
	service
	base       string // with the prefix
	properties map[string]string
	s3         lake.S3Config
	// warehouse, if set, places new tables instead of the catalog.
	warehouse warehouse
	login     *clientcredentials.Config

	lock   sync.Mutex
	token  *oauth2.Token
	stores map[string]lake.Store // by table UUID, or by endpoint for those that get no keys
}

func (c *Config) connectREST(ctx context.Context, api service, place warehouse) (catalog, error) {
	settings := c.Catalog
	r := &rest{service: api, base: strings.TrimRight(settings.URI, "/") + "/v1", s3: c.Lake.S3, warehouse: place, stores: map[string]lake.Store{}}
	if settings.Token != "" {
		r.token = &oauth2.Token{AccessToken: settings.Token}
	} else if settings.ClientID != "" {
		r.login = &clientcredentials.Config{
			ClientID: settings.ClientID, ClientSecret: settings.ClientSecret, AuthStyle: oauth2.AuthStyleInParams,
			TokenURL: cmp.Or(settings.TokenURL, r.base+"/oauth/tokens"), Scopes: []string{cmp.Or(settings.Scope, "catalog")},
		}
	}
	var answer struct{ Defaults, Overrides map[string]string }
	query := ""
	if settings.Name != "" {
		query = "?warehouse=" + url.QueryEscape(settings.Name)
	}
	if err := r.send(ctx, http.MethodGet, "/config"+query, nil, &answer); err != nil {
		return nil, err
	}
	r.properties = map[string]string{}
	maps.Copy(r.properties, answer.Defaults)
	maps.Copy(r.properties, answer.Overrides)
	if prefix := strings.Trim(r.properties["prefix"], "/"); prefix != "" {
		r.base += "/" + prefix
	}
	return r, nil
}

// probe leaves the store alone, whose keys may come only with a table.
func (r *rest) probe(context.Context) error { return nil }

func (r *rest) bearer(ctx context.Context) (*oauth2.Token, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.login == nil || r.token.Valid() {
		return r.token, nil
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, r.client), serviceTimeout)
	defer cancel()
	token, err := r.login.Token(ctx)
	if answer, refused := errors.AsType[*oauth2.RetrieveError](err); refused && answer.Response.StatusCode < 500 {
		return nil, fault.Fix(fmt.Errorf("the catalog's login answers %s %s", answer.Response.Status, answer.ErrorCode), "check `catalog.client_id`, `client_secret` and `scope`")
	} else if err != nil {
		return nil, fault.Transient(fault.Fix(err, "check `catalog.uri` and `catalog.token_url`"))
	}
	r.token = token
	return token, nil
}

func (r *rest) send(ctx context.Context, method, path string, in, out any) error {
	for first := true; ; first = false {
		token, err := r.bearer(ctx)
		if err != nil {
			return err
		}
		header := http.Header{"Content-Type": {"application/json"}, "X-Iceberg-Access-Delegation": {"vended-credentials"}}
		if token != nil {
			header.Set("Authorization", "Bearer "+token.AccessToken)
		}
		err = r.call(ctx, method, r.base+path, header, in, out)
		const authenticationTimeout = 419
		if status := statusOf(err); !first || r.login == nil || status != http.StatusUnauthorized && status != authenticationTimeout {
			return err
		}
		r.lock.Lock()
		r.token = nil // it was revoked, so the request did nothing
		r.lock.Unlock()
	}
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

func tablesPath(name change.TableName) string {
	return "/namespaces/" + url.PathEscape(name.Database) + "/tables"
}
func tablePath(name change.TableName) string {
	return tablesPath(name) + "/" + url.PathEscape(name.Name)
}

// tableAnswer is a table as the catalog sends it.
type tableAnswer struct {
	Path        string `json:"metadata-location"`
	Metadata    json.RawMessage
	Config      map[string]string
	Credentials []struct {
		Prefix string
		Config map[string]string
	} `json:"storage-credentials"`
}

// storage returns the settings for a location. The longest prefix counts.
func (r *rest) storage(a *tableAnswer, location string) map[string]string {
	settings, longest := maps.Clone(r.properties), -1
	maps.Copy(settings, a.Config)
	var vended map[string]string
	for _, c := range a.Credentials {
		if strings.HasPrefix(location+"/", c.Prefix) && len(c.Prefix) > longest {
			vended, longest = c.Config, len(c.Prefix)
		}
	}
	maps.Copy(settings, vended)
	return settings
}

func (r *rest) version(ctx context.Context, name change.TableName, a *tableAnswer) (_ *version, err error) {
	v := &version{name: name, path: a.Path, lax: true}
	if v.Metadata, err = parseMetadata(a.Path, a.Metadata); err != nil {
		return nil, err
	}
	settings, s3 := r.storage(a, v.Location()), r.s3
	s3.Endpoint, s3.Region = cmp.Or(s3.Endpoint, settings["s3.endpoint"]), cmp.Or(s3.Region, settings["s3.region"], settings["client.region"])
	if style, err := strconv.ParseBool(settings["s3.path-style-access"]); err == nil && s3.PathStyle == nil {
		s3.PathStyle = &style
	}
	scheme, _, _ := strings.Cut(v.Location(), "/")
	key := scheme + " " + s3.Endpoint + " " + s3.Region
	if settings["s3.access-key-id"] != "" {
		key, s3.Credentials = v.uuid(), r.vended(name, v.Location())
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if v.store = r.stores[key]; v.store == nil {
		v.store, err = s3.StoreAt(ctx, v.Location())
		r.stores[key] = v.store
	}
	return v, err
}

// vendedLife is how long keys are used that do not say when they expire.
const vendedLife = 5 * time.Minute

// vended gets a table's keys by loading the table, whenever they are about to expire.
func (r *rest) vended(name change.TableName, location string) aws.CredentialsProvider {
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		var answer tableAnswer
		err := r.send(ctx, http.MethodGet, tablePath(name), nil, &answer)
		settings, life := r.storage(&answer, location), vendedLife
		if at, err := strconv.ParseInt(settings["s3.session-token-expires-at-ms"], 10, 64); err == nil {
			life = time.Until(time.UnixMilli(at)) / 2
		}
		return aws.Credentials{
			AccessKeyID: settings["s3.access-key-id"], SecretAccessKey: settings["s3.secret-access-key"], SessionToken: settings["s3.session-token"],
			CanExpire: true, Expires: time.Now().Add(life),
		}, err
	}))
}

func (r *rest) load(ctx context.Context, name change.TableName, known *version) (*version, error) {
	var answer tableAnswer
	switch err := r.send(ctx, http.MethodGet, tablePath(name), nil, &answer); {
	case statusOf(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, err
	case known != nil && known.path == answer.Path && known.path != "":
		return known, nil
	}
	return r.version(ctx, name, &answer)
}

func (r *rest) create(ctx context.Context, name change.TableName, blueprint table.Metadata) (*version, error) {
	request := struct {
		Name       string                `json:"name"`
		Location   string                `json:"location,omitempty"`
		Schema     *iceberg.Schema       `json:"schema"`
		Spec       iceberg.PartitionSpec `json:"partition-spec"`
		Properties iceberg.Properties    `json:"properties"`
	}{name.Name, "", blueprint.CurrentSchema(), blueprint.PartitionSpec(), maps.Clone(blueprint.Properties())}
	if request.Properties["format-version"] = strconv.Itoa(blueprint.Version()); r.warehouse.location != "" {
		request.Location = r.warehouse.locate(name)
	}
	err := r.send(ctx, http.MethodGet, "/namespaces/"+url.PathEscape(name.Database), nil, nil)
	if statusOf(err) == http.StatusNotFound {
		err = r.send(ctx, http.MethodPost, "/namespaces", map[string][]string{"namespace": {name.Database}}, nil)
	}
	if err != nil && statusOf(err) != http.StatusConflict {
		return nil, err
	}
	var answer tableAnswer
	if err := r.send(ctx, http.MethodPost, tablesPath(name), &request, &answer); statusOf(err) == http.StatusConflict {
		return nil, errConflict
	} else if err != nil {
		return nil, err
	}
	return r.version(ctx, name, &answer)
}

func (r *rest) commit(ctx context.Context, base *version, updates []table.Update) (*version, error) {
	request := struct {
		Requirements []table.Requirement `json:"requirements"`
		Updates      []table.Update      `json:"updates"`
	}{[]table.Requirement{
		table.AssertTableUUID(base.TableUUID()), table.AssertCurrentSchemaID(base.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(base.LastColumnID()), table.AssertDefaultSpecID(base.DefaultPartitionSpec()),
	}, updates}
	heads := map[string]*int64{table.MainBranch: nil, copyBranch: nil}
	for name, ref := range base.Refs() {
		heads[name] = &ref.SnapshotID
	}
	for name, head := range heads {
		request.Requirements = append(request.Requirements, table.AssertRefSnapshotID(name, head))
	}
	var answer tableAnswer
	if err := r.send(ctx, http.MethodPost, tablePath(base.name), &request, &answer); statusOf(err) == http.StatusConflict {
		return nil, errConflict
	} else if err != nil {
		return nil, err
	}
	metadata, err := parseMetadata(answer.Path, answer.Metadata)
	return &version{Metadata: metadata, name: base.name, store: base.store, path: answer.Path, lax: true}, err
}

func (r *rest) drop(ctx context.Context, v *version) error {
	if err := r.send(ctx, http.MethodDelete, tablePath(v.name)+"?purgeRequested=false", nil, nil); statusOf(err) != http.StatusNotFound {
		return err
	}
	return nil
}
