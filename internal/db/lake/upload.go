package lake

import (
	"context"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/io/gocloud/blobfs"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
)

// partSize is the least that S3 takes. With its limit of 10,000 parts, that allows files of 48 GiB.
const partSize = 5 << 20

// leanBucket holds three parts of a file in memory while it uploads that. AWS's defaults come to 64 MiB.
type leanBucket struct {
	*blobfs.FileIO
	client *awss3.Client
	// ctx is that of the FileIO, whose interface has none.
	ctx context.Context
}

// withLeanUploads leaves a store that is not S3 as it is.
func withLeanUploads(ctx context.Context, store icebergio.IO) icebergio.IO {
	var client *awss3.Client
	bucket, isBucket := store.(*blobfs.FileIO)
	if !isBucket || !bucket.As(&client) {
		return store
	}
	return leanBucket{bucket, client, ctx}
}

func (b leanBucket) Create(name string) (icebergio.FileWriter, error) {
	lean := transfermanager.New(quietlyAborting{b.client}, func(o *transfermanager.Options) {
		o.PartSizeBytes = partSize
		o.MultipartUploadThreshold = partSize
		o.Concurrency = 1
	})
	// The writer's own options lack the threshold, so its uploader is replaced.
	replaceUploader := func(as func(any) bool) error {
		var uploader *transfermanager.Client
		if as(&uploader) {
			*uploader = *lean
		}
		return nil
	}
	const overwrites = true
	return b.NewWriter(b.ctx, name, overwrites, &blob.WriterOptions{BeforeWrite: replaceUploader})
}

// quietlyAborting keeps the cause of a failed upload. The uploader would
// replace a timeout with the failure to abort, which does not show as an outage.
type quietlyAborting struct{ *awss3.Client }

// AbortMultipartUpload also works for an upload that was cancelled.
func (c quietlyAborting) AbortMultipartUpload(
	ctx context.Context, upload *awss3.AbortMultipartUploadInput, options ...func(*awss3.Options),
) (*awss3.AbortMultipartUploadOutput, error) {
	const abortTime = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTime)
	defer cancel()
	_, _ = c.Client.AbortMultipartUpload(ctx, upload, options...) // At worst, parts are left for the bucket's rules.
	return &awss3.AbortMultipartUploadOutput{}, nil
}
