package s3

import (
	"crypto/md5"
	"hash"
	"io"

	md5simd "github.com/minio/md5-simd"
	"golang.org/x/sync/errgroup"

	"handcar/store/files"
)

const (
	// One MD5 cannot be hurried, but vector instructions work out several for little more. That pays from a few on.
	fewestLanes = 4
	// longestWait is the most bytes that a round of parts lets arrive first, so that its lanes run abreast.
	longestWait = 256 << 20
)

// md5OfParts returns the MD5 of the MD5s of a file's equal parts.
func md5OfParts(data io.ReaderAt, parts, size int64) ([]byte, error) {
	lanes := []hash.Hash{md5.New()}
	if parts >= fewestLanes {
		server := md5simd.NewServer()
		defer server.Close()
		lanes = nil
		for range min(parts, md5simd.Lanes) {
			lane := server.NewHash()
			defer lane.Close()
			lanes = append(lanes, lane)
		}
	}
	total := md5.New()
	for first := int64(0); first < parts; first += int64(len(lanes)) {
		round := lanes[:min(int64(len(lanes)), parts-first)]
		if _, err := data.ReadAt(make([]byte, 1), first*size+min(int64(len(round)-1)*size, longestWait)); err != nil {
			return nil, err
		}
		var group errgroup.Group
		for i, lane := range round {
			group.Go(func() error {
				_, err := files.Feed(lane, io.NewSectionReader(data, (first+int64(i))*size, size))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for _, lane := range round {
			total.Write(lane.Sum(nil))
			lane.Reset()
		}
	}
	return total.Sum(nil), nil
}
