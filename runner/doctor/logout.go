package doctor

import (
	"os/exec"
	"os/user"
	"slices"
	"strings"
)

// logout asks systemd for logind's settings, which may be spread over many files.
func logout() Finding {
	config, err := exec.Command("systemd-analyze", "cat-config", "systemd/logind.conf").Output()
	name := ""
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if err != nil || !killsAtLogout(string(config), name) {
		return Finding{"logout", OK, "no systemd setting ends jobs when you log out", ""}
	}
	return Finding{
		"logout", Warning, "systemd's KillUserProcesses ends jobs when you log out",
		"run `loginctl enable-linger` once and submit with `systemd-run --user --scope handcar run ...`, " +
			"or have an administrator add you to KillExcludeUsers in /etc/systemd/logind.conf",
	}
}

// killsAtLogout follows logind.conf(5). The main file states the built-in default as a comment.
func killsAtLogout(config, name string) bool {
	var builtIn, set string
	lists := map[string][]string{}
	for line := range strings.Lines(config) {
		key, value, _ := strings.Cut(line, "=")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); key {
		case "#KillUserProcesses":
			if builtIn == "" {
				builtIn = value
			}
		case "KillUserProcesses":
			set = value
		case "KillOnlyUsers", "KillExcludeUsers":
			if lists[key] = append(lists[key], strings.Fields(value)...); value == "" {
				lists[key] = []string{}
			}
		}
	}
	excluded, stated := lists["KillExcludeUsers"]
	if !stated && name == "root" || slices.Contains(excluded, name) {
		return false
	}
	if only := lists["KillOnlyUsers"]; len(only) > 0 {
		return slices.Contains(only, name)
	}
	if set == "" {
		set = builtIn
	}
	return slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(set))
}
