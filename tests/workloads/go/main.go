// scenes NAME [FILE]: runs that scene for ever, and writes its own profile of the first two seconds.
package main

import (
	"os"
	"runtime/pprof"
	"time"
)

var (
	total  int
	kept   []byte
	scenes = map[string]func(){"inline": outer, "allocate": allocate, "clock": clock, "deep": deep, "grow": grow}
)

func profileItself(path string) {
	file, _ := os.Create(path + ".part")
	pprof.StartCPUProfile(file)
	time.AfterFunc(2*time.Second, func() {
		pprof.StopCPUProfile()
		os.Rename(file.Name(), path)
	})
}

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

// Each new goroutine outgrows its stack several times.
//
//go:noinline
func climb(depth int) {
	var room [100]byte
	if depth > 0 {
		climb(depth - 1)
	}
	total += int(room[total&63])
}

//go:noinline
func climber(done chan bool) {
	climb(300)
	done <- true
}

func grow() {
	done := make(chan bool)
	go climber(done)
	<-done
}

func main() {
	if len(os.Args) > 2 {
		profileItself(os.Args[2])
	}
	for scene := scenes[os.Args[1]]; ; {
		scene()
	}
}
