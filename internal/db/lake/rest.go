package lake

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"

	"github.com/varve-cdc/varve/internal/fault"
)

func (l *Lake) openREST(ctx context.Context) error {
	options, err := l.loginOptions()
	if err != nil {
		return err
	}
	transport := func(config *tls.Config) (http.RoundTripper, func()) {
		base := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}
		return outageSpotter{base}, base.CloseIdleConnections
	}
	options = append(options, rest.WithTransportFactory(transport), rest.WithWarehouseLocation(l.Warehouse), rest.WithAdditionalProps(l.properties()))
	opened, err := rest.NewCatalog(ctx, catalogName, l.Catalog, options...)
	if err != nil {
		return err
	}
	l.catalog = opened
	l.closers = append(l.closers, opened)
	return nil
}

// loginOptions has the properties that the first request needs. The library reads the others after that.
func (l *Lake) loginOptions() ([]rest.Option, error) {
	given := l.properties()
	options := []rest.Option{
		rest.WithOAuthToken(given["token"]), rest.WithCredential(given["credential"]),
		rest.WithScope(given["scope"]), rest.WithAudience(given["audience"]), rest.WithResource(given["resource"]),
	}
	if given.GetBool("rest.sigv4-enabled", false) {
		options = append(options, rest.WithSigV4RegionSvc(given["rest.signing-region"], given["rest.signing-name"]), rest.WithAwsConfig(l.aws))
	}
	if server := given["oauth2-server-uri"]; server != "" {
		location, err := url.Parse(server)
		if err != nil {
			return nil, fault.Config.Of(errors.New("the property oauth2-server-uri is not a URL"))
		}
		options = append(options, rest.WithAuthURI(location))
	}
	return options, nil
}

// outageSpotter turns the answers that mean "not now" into failures of the connection. The library
// would stop at a proxy's error page, and would take its 404 for a table that does not exist.
type outageSpotter struct{ http.RoundTripper }

func (o outageSpotter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	status := response.StatusCode
	isCatalogs := strings.Contains(response.Header.Get("Content-Type"), "json")
	isRename := strings.HasSuffix(request.URL.Path, "/rename") // A catalog may lack that route.
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		err = fmt.Errorf("it answers %d, %s", status, http.StatusText(status))
	case !isCatalogs && (status >= http.StatusInternalServerError || status == http.StatusNotFound && !isRename):
		err = fmt.Errorf("something that is not a catalog answers %d, %s. If that lasts, check the URL", status, http.StatusText(status))
	default:
		return response, nil
	}
	_ = response.Body.Close() // It is not wanted.
	return nil, err
}
