package spec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFilesThatHoldCredentialsAreKnownByTheirText(t *testing.T) {
	for text, holds := range map[string]bool{
		"apiVersion: v1\r\nkind: Secret\r\nstringData: {A: b}":                        true,
		`{"apiVersion": "v1", "kind": "Secret"}`:                                      true,
		"apiVersion: x\nenv:\n- name: HF_TOKEN # mine\n  value: abc":                  true,
		"apiVersion: x\nenv: [{value: abc, name: ACCESS_TOKEN}]":                      true,
		`{"apiVersion": "x", "env": [{"name": "API_KEY", "value": "abc"}]}`:           true,
		"--extra-index-url https://me:hunter2@example.com/simple":                     true,
		"--extra-index-url https://me:${PASSWORD}@example.com/simple":                 false,
		"tool @ git+ssh://git@example.com:22/tool@v1":                                 false,
		"apiVersion: x\nenv:\n- name: LR\n  value: 1\n- name: HF_TOKEN\n  valueFrom:": false,
		"apiVersion: x\nsecretRef: {name: hub}":                                       false,
		"tokens:\n- name: PAD_TOKEN\n  value: pad":                                    false,
	} {
		assert.Equal(t, holds, HoldsCredentials([]byte(text)), text)
	}
}
