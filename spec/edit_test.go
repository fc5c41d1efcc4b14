package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

func edited(command []string, edits spec.ArgumentEdits) ([]string, error) {
	m := spec.NewManifest("", command)
	job, err := spec.Resolve(m, spec.Bundle{}.Over(nil))
	if err != nil {
		return nil, err
	}
	if _, err := m.EditArgs(edits, job.Runtime); err != nil {
		return nil, err
	}
	job, err = spec.Resolve(m, spec.Bundle{}.Over(nil))
	_, words := spec.Expand(nil, job.Command)
	return words, err
}

func set(pairs ...string) spec.ArgumentEdits { return spec.ArgumentEdits{Set: pairs} }

func TestAnEditChangesOneArgumentAndKeepsTheOthers(t *testing.T) {
	for _, c := range []struct {
		before string
		edits  spec.ArgumentEdits
		after  string
	}{
		{"--lr 0.1 --lr_decay 2", set("lr=3"), "--lr 3 --lr_decay 2"},
		{"cfg.py --max_iters=9 --device=cpu", set("max_iters=20"), "cfg.py --max_iters=20 --device=cpu"},
		{"optim.lr=1 +trainer.fast=true", set("optim.lr=2", "trainer.fast=false"), "optim.lr=2 +trainer.fast=false"},
		{"-b 8 data.txt", set("b=16"), "-b 16 data.txt"},
		{"--batch-size 8", set("batch_size=4"), "--batch-size 4"},
		{"--lr 1", set("--lr=2"), "--lr 2"},
		{"--shift -1 --x 1", set("shift=-2", "x=-1e-3"), "--shift -2 --x=-1e-3"},
		{"--lr 1 --a 1 --lr=2", set("lr=3"), "--a 1 --lr=3"},
		{"--fp16 --lr 1", set("fp16=false"), "--fp16=false --lr 1"},
		{"--name a --tag name=b", set("name=c"), "--name c --tag name=b"},
		{"--opt a=1 --opt b=2", set("b=3"), "--opt a=1 --opt b=3"},
		{"--out x", set("out=$(HOME)/a=b,c"), "--out $(HOME)/a=b,c"},
		{"--lr 1", set("dropout=0.2"), "--lr 1 --dropout=0.2"},
		{"optim.lr=1 min_lr=0 beta1=0", set("optim.wd=2", "max_lr=3", "beta2=4"), "optim.lr=1 min_lr=0 beta1=0 optim.wd=2 max_lr=3 beta2=4"},
		{"", set("dropout=0.2"), "--dropout=0.2"},
		{"--config-name big lr=1", set("dropout=0.2", "+extra=1"), "--config-name big lr=1 dropout=0.2 +extra=1"},
		{"--fp16 --lr 1 in.txt x=1", spec.ArgumentEdits{Unset: []string{"fp16", "lr", "x"}, Add: []string{"--bf16"}}, "in.txt --bf16"},
	} {
		got, err := edited(strings.Fields("python train.py "+c.before), c.edits)
		require.NoError(t, err, c.before)
		assert.Equal(t, "python train.py "+c.after, strings.Join(got, " "))
	}
}

func TestAnEditThatMightDoSomethingElseIsRefused(t *testing.T) {
	for _, c := range []struct {
		command []string
		edits   spec.ArgumentEdits
		says    string
	}{
		{strings.Fields("python t.py --max_iters 9"), set("max_iter=1"), `did you mean "max_iters"`},
		{strings.Fields("python t.py --epochs 9"), set("epcohs=1"), `did you mean "epochs"`},
		{strings.Fields("python t.py --layers 64 128"), set("layers=32"), "after --"},
		{strings.Fields("python t.py --filter a=b"), set("filter=c"), "after --"},
		{strings.Fields("python t.py --lr 1"), set("lr"), "KEY=VALUE"},
		{strings.Fields("python t.py --lr 1"), set("lr=1", "lr=2"), "twice"},
		{strings.Fields("python t.py --lr 1"), spec.ArgumentEdits{Unset: []string{"seed"}}, "no such argument"},
		{strings.Fields("torchrun --nnodes 2 t.py"), set("nnodes=1"), "before the script"},
		{[]string{"sh", "-c", "python t.py --lr 1"}, set("lr=2"), "never see"},
	} {
		_, err := edited(c.command, c.edits)
		assert.ErrorAs(t, err, new(*spec.InputError), c.command)
		assert.ErrorContains(t, err, c.says)
	}
}

func TestSettingAKeyGivesTheCommandThatWouldHaveBeenTyped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c]{1,3}(\.[a-c])?`), 1, 6, rapid.ID).Draw(t, "keys")
		value := rapid.StringMatching(`-?[0-9]\.[0-9]|[a-z$/ ,]{1,5}`)
		chosen, next := rapid.SampledFrom(keys).Draw(t, "key"), value.Draw(t, "next")
		before, after := []string{"python", "train.py"}, []string{"python", "train.py"}
		for _, key := range keys {
			form, now := rapid.SampledFrom([]string{"--K\x00V", "--K=V", "K=V", "+K=V"}).Draw(t, "form"), value.Draw(t, "value")
			write := func(value string) []string {
				return strings.Split(strings.NewReplacer("K", key, "V", value).Replace(form), "\x00")
			}
			if before = append(before, write(now)...); key == chosen {
				now = next
			}
			after = append(after, write(now)...)
		}
		got, err := edited(before, set(chosen+"="+next))
		require.NoError(t, err)
		assert.Equal(t, after, got)
	})
}

func TestADroppedSettingIsAsIfNeverGiven(t *testing.T) {
	resolve := func(flags spec.Flags, drop ...string) spec.Job {
		m := spec.NewManifest("train.py", nil)
		require.NoError(t, flags.Apply(m))
		for _, setting := range drop {
			require.NoError(t, m.Drop(setting))
		}
		job, err := spec.Resolve(m, spec.Bundle{}.Over(nil))
		require.NoError(t, err)
		return job
	}
	for setting, flags := range map[string]spec.Flags{
		"base-env": {BaseEnv: "/env"}, "--deadline": {Deadline: "1h"}, "gpus": {GPUs: "2"}, "memory": {Memory: "1Gi"}, "nodes": {Nodes: "2"},
		"dataset": {Dataset: "data"}, "retries": {Retries: "3"}, "resume-args": {ResumeArgs: "--resume"},
		"env": {Env: []string{"A=1", "B=2"}}, "label": {Labels: []string{"a=1"}}, "with": {With: []string{"torch"}},
	} {
		assert.Equal(t, resolve(spec.Flags{}), resolve(flags, setting), setting)
	}
	assert.Equal(t,
		resolve(spec.Flags{Env: []string{"B=2"}, With: []string{"numpy"}, Labels: []string{"b=2"}}),
		resolve(spec.Flags{Env: []string{"A=1", "B=2"}, With: []string{"Torch==2", "numpy"}, Labels: []string{"a=1", "b=2"}}, "env=A", "with=torch", "label=a"))

	m := spec.NewManifest("train.py", nil)
	require.NoError(t, spec.Flags{BaseEnv: "/env", Env: []string{"A=1"}}.Apply(m))
	assert.ErrorContains(t, m.Drop("base_env"), "it has base-env, env")
	assert.ErrorContains(t, m.Drop("env=B"), "no such entry")
	assert.ErrorContains(t, m.Drop("script"), "no such setting")
}
