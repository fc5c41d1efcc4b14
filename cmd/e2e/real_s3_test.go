//go:build real

package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/initializer/seaweedtest"
	"handcar/spec"
	"handcar/store"
)

func TestRealS3ServerFeedsAJobThatHasItsKeys(t *testing.T) {
	t.Parallel()
	server, s := seaweedtest.Start(t), newSandbox(t)
	weights := strings.Repeat("0123456789a", 1<<20)
	server.Put("corpus/part 1/a.txt", "some text")
	server.Put("weights.bin", weights)
	s.setenv("AWS_ENDPOINT_URL", server.URL)
	s.setenv("AWS_ACCESS_KEY_ID", seaweedtest.AccessKey)
	s.setenv("AWS_SECRET_ACCESS_KEY", seaweedtest.SecretKey)
	s.write("train.py", `
import hashlib, os
print(open(os.environ["HANDCAR_DATASET"] + "/part 1/a.txt").read())
print(hashlib.sha256(open(os.environ["HANDCAR_MODEL"] + "/weights.bin", "rb").read()).hexdigest())
`)
	run := func(name string) []string {
		return []string{"run", "--name", name, "--dataset", "s3://bucket/corpus", "--model", "s3://bucket/weights.bin", "train.py"}
	}
	assert.Equal(t, fmt.Sprintf("some text\n%x\n", sha256.Sum256([]byte(weights))), s.ok(run("allowed")...))
	assert.NotContains(t, s.ok("get", "allowed", "-o", "json"), seaweedtest.SecretKey)

	s.setenv("AWS_SECRET_ACCESS_KEY", "not the secret")
	s.exits(1, run("refused")...)
	refused := s.get("refused")
	assert.Contains(t, []string{spec.StepDataset, spec.StepModel}, refused.FailedStep)
	assert.Equal(t, store.StepSkipped, refused.Step("node-0").Status)
}
