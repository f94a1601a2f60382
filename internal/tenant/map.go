package tenant

import (
	"iter"
	"sync"
)

// A Map is where a subscriber keeps its one value for each namespace. Reads
// take no lock. The zero Map is empty and ready for use.
type Map[T any] struct{ m sync.Map }

// Get returns the namespace's value, or nil.
func (m *Map[T]) Get(namespace string) *T {
	v, _ := m.m.Load(namespace)
	value, _ := v.(*T)
	return value
}

// Set stores the namespace's value.
func (m *Map[T]) Set(namespace string, value *T) { m.m.Store(namespace, value) }

// Delete drops the namespace's value.
func (m *Map[T]) Delete(namespace string) { m.m.Delete(namespace) }

// All yields every namespace with its value, in no order.
func (m *Map[T]) All() iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		m.m.Range(func(k, v any) bool {
			namespace, _ := k.(string)
			value, _ := v.(*T)
			return yield(namespace, value)
		})
	}
}
