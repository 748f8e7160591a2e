package fsm

import "github.com/google/btree"

// tree is an ordered set that can be cloned in constant time.
//
// It is an interface only for the sake of build times: if a field named the generic type
// itself, every package that imports fsm would compile all of that type's methods again.
type tree[T any] interface {
	Len() int
	Has(key T) bool
	Get(key T) (T, bool)
	Min() (T, bool)
	Max() (T, bool)
	ReplaceOrInsert(item T) (T, bool)
	Delete(key T) (T, bool)
	Ascend(yield btree.ItemIteratorG[T])
	AscendGreaterOrEqual(from T, yield btree.ItemIteratorG[T])
	DescendLessOrEqual(from T, yield btree.ItemIteratorG[T])
}

// cloneTree returns a tree that shares its nodes with t until either changes.
func cloneTree[T any](t tree[T]) tree[T] { return t.(*btree.BTreeG[T]).Clone() }
