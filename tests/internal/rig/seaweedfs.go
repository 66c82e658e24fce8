package rig

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// The one login of SeaweedFS's S3.
const (
	S3Key    = "admin"
	S3Secret = "s3cret-of-the-store"
)

// SeaweedFS is an S3 server with an Iceberg REST catalog, on loopback. It has the bucket "warehouse".
type SeaweedFS struct{ S3, Catalog string }

var sharedSeaweedFS struct {
	sync.Mutex
	*SeaweedFS
}

// SharedSeaweedFS is the package's server.
func SharedSeaweedFS(t testing.TB) *SeaweedFS {
	sharedSeaweedFS.Lock()
	defer sharedSeaweedFS.Unlock()
	if sharedSeaweedFS.SeaweedFS != nil {
		return sharedSeaweedFS.SeaweedFS
	}
	weed := Tool(t, "WEED")
	dir, err := os.MkdirTemp("", "varve-seaweedfs-")
	require.NoError(t, err)
	args := []string{"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-volume.max=100", "-master.volumeSizeLimitMB=256"}
	ports := map[string]int{}
	for _, name := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port s3.port.grpc s3.port.iceberg") {
		ports[name] = FreePort(t)
		args = append(args, fmt.Sprintf("-%s=%d", name, ports[name]))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	server := exec.Command(weed, args...)
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	server.Env = append(os.Environ(), "AWS_ACCESS_KEY_ID="+S3Key, "AWS_SECRET_ACCESS_KEY="+S3Secret)
	require.NoError(t, server.Start())
	atExit(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	})
	s := &SeaweedFS{S3: fmt.Sprint("http://127.0.0.1:", ports["s3.port"]), Catalog: fmt.Sprint("http://127.0.0.1:", ports["s3.port.iceberg"])}
	Await(t, "SeaweedFS is up", func() bool {
		response, err := http.Get(s.Catalog + "/v1/config")
		return err == nil && response.Body.Close() == nil
	})
	master := fmt.Sprintf("-master=127.0.0.1:%d.%d", ports["master.port"], ports["master.port.grpc"])
	made := Start(t, nil, "sh", "-c", `echo "s3tables.bucket -create -name warehouse -account admin" | "$0" shell "$1"`, weed, master).Succeeds(t)
	require.Contains(t, made, "bucket/warehouse")
	sharedSeaweedFS.SeaweedFS = s
	return s
}
