// A JSON service on 127.0.0.1:8000 that allocates, sorts and hashes for each request.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"net/http"
	"sort"
)

type order struct {
	Customer string
	Prices   []float64
	Digest   [32]byte
}

func orders(writer http.ResponseWriter, request *http.Request) {
	list := make([]order, 40)
	for i := range list {
		name := fmt.Sprintf("%s/%d", request.URL.Path, rand.Intn(1000))
		list[i] = order{name, []float64{rand.Float64(), rand.Float64()}, sha256.Sum256([]byte(name))}
	}
	sort.Slice(list, func(a, b int) bool { return list[a].Customer < list[b].Customer })
	if err := json.NewEncoder(writer).Encode(list); err != nil {
		log.Print(err)
	}
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:8000", http.HandlerFunc(orders)))
}
