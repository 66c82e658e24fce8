package lake

import (
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

// windowSize holds a Parquet page of Iceberg's default size. Each is compressed by itself, so a longer window would find nothing more.
const windowSize = 1 << 20

type fullCodec interface {
	compress.ErrorCodec
	compress.StreamingCodec
}

// leanZstd is Arrow's codec, with a short window at the default level.
// Arrow's own encoders take 16 MiB each for theirs, and it makes one for every core that meets a page.
type leanZstd struct {
	fullCodec
	encoder *zstd.Encoder
}

func (z leanZstd) EncodeLevel(dst, src []byte, level int) []byte {
	if level != compress.DefaultCompressionLevel {
		return z.fullCodec.EncodeLevel(dst, src, level)
	}
	return z.encoder.EncodeAll(src, dst[:0])
}

// Arrow has one codec of each kind for the whole process, and Iceberg's writer cannot be given another.
func init() {
	usual, err := compress.GetCodec(compress.Codecs.Zstd)
	if err != nil {
		panic(err)
	}
	encoder, err := zstd.NewWriter(nil,
		zstd.WithWindowSize(windowSize),
		zstd.WithEncoderConcurrency(1),
		zstd.WithZeroFrames(true),
		zstd.WithAllLitEntropyCompression(true),
	)
	if err != nil {
		panic(err)
	}
	compress.RegisterCodec(compress.Codecs.Zstd, leanZstd{usual.(fullCodec), encoder})
}
