// Package hidden gives a public type a part that only this project can reach. The server, the commands and the tests
// need more of an index than programs should come to rely on, and what is exported can never be taken back.
//
// The type embeds a Part under an unexported alias, so its documentation and its method set show nothing of it.
package hidden

// Part holds what a public type keeps from programs.
type Part[T any] struct{ value T }

func (p *Part[T]) part() *T { return &p.value }

// Of returns the hidden part of a value that embeds a Part.
func Of[T any](owner interface{ part() *T }) *T { return owner.part() }
