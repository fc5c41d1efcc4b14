package rpc

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
)

// Fingerprint digests the shape of these types: their methods, and every exported field that those lead to.
// Two programs with the same one understand each other. With any other, one could drop a setting unnoticed.
func Fingerprint(types ...reflect.Type) string {
	digest, seen := sha256.New(), map[reflect.Type]int{}
	for _, t := range types {
		for method := range t.Methods() {
			_, _ = io.WriteString(digest, method.Name)
			writeShape(digest, method.Type, seen)
		}
		writeShape(digest, t, seen)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

func writeShape(to io.Writer, t reflect.Type, seen map[reflect.Type]int) {
	if number, again := seen[t]; again {
		fmt.Fprint(to, "#", number)
		return
	}
	seen[t] = len(seen)
	fmt.Fprint(to, t.Kind(), "(")
	switch t.Kind() {
	case reflect.Func:
		for _, part := range slices.Concat(slices.Collect(t.Ins()), slices.Collect(t.Outs())) {
			writeShape(to, part, seen)
		}
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				fmt.Fprint(to, field.Name, field.Tag)
				writeShape(to, field.Type, seen)
			}
		}
	case reflect.Map:
		writeShape(to, t.Key(), seen)
		writeShape(to, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		writeShape(to, t.Elem(), seen)
	}
	fmt.Fprint(to, ")")
}
