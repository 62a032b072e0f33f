package rpc

import "testing"

// A misspelt rule would silently leave its field as it is.
func TestEveryRuleNamesAField(t *testing.T) {
	known, named := layouts{}, map[string]bool{}
	for _, methods := range Methods() {
		for _, m := range methods {
			known.of(m.Input())
			known.of(m.Output())
		}
	}
	for _, l := range known {
		for _, f := range l.fields {
			message, name := string(l.Name()), string(f.Name())
			named[message+"."+name], named[message+".*"], named["*."+name] = true, true, true
		}
	}
	for key := range rules {
		if !named[key] {
			t.Errorf("no field is %s", key)
		}
	}
}
