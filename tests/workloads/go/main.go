// scenes NAME: runs that scene for ever.
package main

import (
	"os"
	"time"
)

var (
	total  int
	kept   []byte
	scenes = map[string]func(){"inline": outer, "allocate": allocate, "clock": clock, "deep": deep}
)

func inlined() {
	for i := 0; i < 1000000; i++ { total += i } // the hot line
}

//go:noinline
func outer() {
	inlined() // the call
}

// Large allocations are made on the system stack.
//
//go:noinline
func allocate() {
	kept = make([]byte, 40000)
}

//go:noinline
func clock() {
	total += time.Now().Nanosecond()
}

//go:noinline
func recurse(depth int) {
	var room [500]byte
	if depth == 0 {
		outer()
	} else {
		recurse(depth - 1)
	}
	total += int(room[total&255])
}

//go:noinline
func deep() {
	recurse(200)
}

func main() {
	for scene := scenes[os.Args[1]]; ; {
		scene()
	}
}
