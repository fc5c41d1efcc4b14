package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// Catalog holds the objects that users have stored.
type Catalog interface {
	// Runtimes returns the namespace's runtimes and the cluster-wide ones, without the built-ins.
	Runtimes(namespace string) ([]Runtime, error)
	Secret(id ID) (secret Secret, found bool, err error)
}

// Over returns a catalog in which the bundle's objects replace those of c, which may be nil.
func (b Bundle) Over(c Catalog) Catalog { return layered{b, c} }

type layered struct {
	top   Bundle
	below Catalog
}

func (l layered) Runtimes(namespace string) ([]Runtime, error) {
	own := slices.DeleteFunc(slices.Clone(l.top.Runtimes), func(r Runtime) bool { return r.Namespace != "" && r.Namespace != namespace })
	if l.below == nil {
		return own, nil
	}
	stored, err := l.below.Runtimes(namespace)
	return overlay(own, stored), err
}

func (l layered) Secret(id ID) (Secret, bool, error) {
	for _, secret := range slices.Concat(l.top.Secrets, l.top.Transient) {
		if secret.ID == id {
			return secret, true, nil
		}
	}
	if l.below == nil {
		return Secret{}, false, nil
	}
	return l.below.Secret(id)
}

func (m *Manifest) namespace() string { return cmp.Or(m.Namespace, DefaultNamespace) }

func (m *Manifest) findRuntime(c Catalog) (Runtime, error) {
	const at = "spec.runtimeRef"
	ref := m.Spec.RuntimeRef
	kind := cmp.Or(valueOf(ref.Kind), KindClusterRuntime)
	switch group := cmp.Or(valueOf(ref.APIGroup), trainerGroup); {
	case group != trainerGroup:
		return Runtime{}, m.origin.invalid(at+".apiGroup", "%q is unknown; use %s", group, trainerGroup)
	case kind != KindClusterRuntime && kind != KindRuntime:
		return Runtime{}, m.origin.invalid(at+".kind", "%q is unknown; %s", kind, Suggest(kind, []string{KindClusterRuntime, KindRuntime}))
	}
	stored, err := c.Runtimes(m.namespace())
	if err != nil {
		return Runtime{}, fmt.Errorf("list runtimes: %w", err)
	}
	byID, names := map[ID]Runtime{}, []string{}
	for _, r := range overlay(stored, BuiltinRuntimes()) {
		byID[r.ID], names = r, append(names, r.Name)
	}
	runtime, found := byID[ID{m.namespace(), ref.Name}]
	if clusterWide, ok := byID[ID{Name: ref.Name}]; ok && (!found || !m.eitherKind && kind == KindClusterRuntime) {
		runtime, found = clusterWide, true
	}
	switch {
	case ref.Name == "":
		return Runtime{}, m.origin.invalid(at+".name", "missing; %s", Suggest("", names))
	case !found:
		return Runtime{}, m.origin.invalid(at+".name", "no runtime %q is cluster-wide or in namespace %s; %s", ref.Name, m.namespace(), Suggest(ref.Name, names))
	case runtime.Kind != kind && !m.eitherKind:
		return Runtime{}, m.origin.invalid(at+".kind", "there is no %s %q, but there is a %s of that name; set kind: %[3]s", kind, ref.Name, runtime.Kind)
	}
	return runtime, nil
}
