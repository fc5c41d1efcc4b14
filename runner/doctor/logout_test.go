package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLogindSettingsDecideWhetherJobsEndAtLogout(t *testing.T) {
	for _, c := range []struct {
		config, user string
		kills        bool
	}{
		{"#KillUserProcesses=no\n#KillExcludeUsers=root", "ada", false},
		{"#KillUserProcesses=yes", "ada", true},
		{"#KillUserProcesses=yes\nKillUserProcesses=no", "ada", false},
		{"KillUserProcesses=no\n# a drop-in\nKillUserProcesses = True", "ada", true},
		{"KillUserProcesses=yes", "root", false},
		{"KillUserProcesses=yes\nKillExcludeUsers=bob ada", "ada", false},
		{"KillUserProcesses=yes\nKillExcludeUsers=ada\nKillExcludeUsers=", "ada", true},
		{"KillUserProcesses=no\nKillOnlyUsers=ada", "ada", true},
		{"KillUserProcesses=yes\nKillOnlyUsers=bob", "ada", false},
	} {
		assert.Equal(t, c.kills, killsAtLogout(c.config, c.user), "%q for %s", c.config, c.user)
	}
}
