package printed

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func printedAs(values string) string { return "m: " + strings.ReplaceAll(values, "|", "\nm: ") + "\n" }

func TestValuesInDifferentUnitsGiveNothingButPatternsThatChoose(t *testing.T) {
	for _, values := range []string{
		"9 MB|2 GB", "9 ms|2 s", "9 µs|2 ms", "9 MiB used|2 GiB free", "9 seconds|2 minutes", "9 s|2 min", "9 it/s|2 s/it",
		"9 GFLOP|2 TFLOP", "9 bytes, a=1|2 kB, a=2", "9 MB a: 1|2 GB b: 1", "9\u00a0MB|2\u00a0GB",
	} {
		found, picker := scan("m", printedAs(values))
		finding := picker.Findings()[0]
		assert.Empty(t, found, values)
		assert.True(t, finding.Lasting, values)
		assert.Equal(t, []string{"9", "2"}, valuesOffered(t, finding.Doubt, "m", printedAs(values)), finding.Doubt)
	}
	for _, values := range []string{"900MB|1.2GB", "900 MB|1.2 GB|800 MB", "0.85|85%", "30 seconds|1 minute"} {
		found, picker := scan(`m=m: ([\d.]+)`, printedAs(values))
		assert.Empty(t, found, values)
		assert.Contains(t, picker.Findings()[0].Doubt, "in different units", values)
	}
}

func TestWordsThatCannotScaleAValueAreNoUnits(t *testing.T) {
	for _, values := range []string{
		"9 MB|2 MB", "9 min|2 min", "9 seconds|2 second", "9 at epoch 1|2 at 3", "9 in 12s|2 on 3", "9 0.5|2 1000", "9 acc: 1|2 lr=3", "9|2 (best)", "9|2 best", "9 improved|2 worse", "9 New best model|2 No gain",
		"9 val acc: 1|2 dev acc: 1", "9 s|2 s, done", "9 f1_a=1|2 f1_b=1",
	} {
		found, picker := scan("m", printedAs(values))
		assert.Equal(t, picked{"m": "9 2"}, found, values)
		assert.Empty(t, picker.Findings()[0].Doubt, values)
	}
}
