package change

import "unsafe"

const blockBytes = 32 << 10

// slab hands out slices from blocks that it keeps for reuse.
type slab[T any] struct {
	blocks [][]T
	used   int // blocks in use
	free   []T // the rest of the last block in use
	taken  int
}

func (s *slab[T]) take(n int) []T {
	s.taken += n
	if n > len(s.free) {
		var element T
		block := blockBytes / int(unsafe.Sizeof(element))
		if n > block/4 {
			return make([]T, n) // too large to waste a block's tail on, or to keep
		}
		if s.used == len(s.blocks) {
			s.blocks = append(s.blocks, make([]T, block))
		}
		s.free = s.blocks[s.used]
		s.used++
	}
	taken := s.free[:n:n]
	s.free = s.free[n:]
	return taken
}

func (s *slab[T]) reset(wipe bool) {
	if wipe {
		for _, block := range s.blocks[:s.used] {
			clear(block)
		}
	}
	s.used, s.free, s.taken = 0, nil, 0
}
