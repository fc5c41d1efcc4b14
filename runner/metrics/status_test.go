package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/spec"
	"handcar/store"
)

func TestStatusPostsAreAnsweredAsKubeflowDoes(t *testing.T) {
	j, id := newJob(t), spec.ID{Namespace: "lab", Name: "job"}
	c := j.collector()
	post := func(path, token, fields string) int {
		request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{"trainerStatus": {`+fields+`}}`))
		request.Header.Set("Authorization", "Bearer "+token)
		answer := httptest.NewRecorder()
		c.StatusHandler(id, "right").ServeHTTP(answer, request)
		return answer.Code
	}
	const at = `"lastUpdatedTime": "2026-03-01T10:00:00.123456+00:00"`
	metrics := func(pairs ...string) string {
		for i, pair := range pairs {
			name, value, _ := strings.Cut(pair, "=")
			pairs[i] = fmt.Sprintf(`{"name": %q, "value": %q}`, name, value)
		}
		return at + `, "metrics": [` + strings.Join(pairs, ",") + "]"
	}
	path := StatusPath(id)
	assert.Equal(t, 403, post(path, "wrong", metrics("loss=9")))
	assert.Equal(t, 404, post(StatusPath(spec.ID{Namespace: "default", Name: "job"}), "right", metrics("loss=9")))
	assert.Equal(t, 413, post(path, "right", metrics("loss="+strings.Repeat("9", maxPost))))
	for _, fields := range []string{`"progressPercentage": 5`, at + `, "progressPercentage": 101`, at + `, "estimatedRemainingSeconds": -1`, `{`} {
		assert.Equal(t, 422, post(path, "right", fields), fields)
	}
	assert.Empty(t, j.saved(c))

	assert.Equal(t, 200, post(path, "right", metrics("loss=0.5", "phase=warm-up")+`, "progressPercentage": 33.3, "estimatedRemainingSeconds": 60`))
	assert.Equal(t, 200, post(path, "right", metrics("loss=0.5")))
	assert.Equal(t, map[string]string{"loss": "1:0.5 2:0.5"}, j.saved(c))
	assert.Equal(t, 33, *c.report.Progress)
	assert.Greater(t, c.report.ExpectedEnd, store.Now())

	// The Transformers callback repeats what it has not logged anew.
	for _, fields := range []string{metrics("total_steps=9"), metrics("loss=2", "current_step=3"), metrics("loss=2", "current_step=6"), metrics("loss=1")} {
		assert.Equal(t, 200, post(path, "right", fields))
	}
	assert.Equal(t, "1:0.5 2:0.5 3:2 4:1", j.saved(c)["loss"])
}
