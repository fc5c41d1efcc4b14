//go:build real

package e2e

import (
	"fmt"
	"testing"
)

func TestRealTransformersJobContinuesAsTheGuideSaysWithAnUnbrokenRunsLosses(t *testing.T) {
	t.Parallel()
	r := &reader{sandbox: newRealSandbox(t, "testdata/guide")}
	r.write("interruptions.py", interruptions)
	r.write("pyproject.toml", fmt.Sprintf("[tool.handcar]\nbase-env = %q\nwith = [\"transformers\"]\n", frameworksEnv(t)))
	r.instead = map[string]func(string){
		"handcar suspend long": r.suspendBetweenCheckpoints,
		"handcar outputs long": r.shows("out/checkpoint-20/optimizer.pt"),
	}
	r.follow(guideCommands(t, "Continue from a checkpoint"))
	r.assertContinuedLikeUnbroken()
}
