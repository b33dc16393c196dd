package main

// void in_c(void);
import "C"

//export calledBack
func calledBack() {
	outer()
}

//go:noinline
func callC() {
	C.in_c()
}

func init() {
	scenes["cgo"] = callC
}
