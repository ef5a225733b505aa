// Command llm generates from a Llama or Qwen checkpoint, dense or with experts, plain or quantised.
// Each argument after the folder is one prompt, as token ids. It prints the likeliest continuation of each.
//
//	go run ./examples/llm -tokens 32 Qwen3-8B 785,6722,315,9625,374 40,1079
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"tilec"
)

func main() {
	log.SetFlags(0)
	count := flag.Int("tokens", 16, "how many tokens to generate")
	if flag.Parse(); flag.NArg() < 2 || *count < 1 {
		log.Fatal("usage: llm [-tokens N] FOLDER ID,ID,... [ID,ID,...]...")
	}
	var prompts [][]int32
	for _, text := range flag.Args()[1:] {
		var prompt []int32
		for id := range strings.SplitSeq(text, ",") {
			prompt = append(prompt, int32(must(strconv.ParseInt(strings.TrimSpace(id), 10, 32))))
		}
		prompts = append(prompts, prompt)
	}
	ctx, device := context.Background(), must(tilec.Open(""))
	b := must(newBatch(must(loadModel(device, flag.Arg(0))), prompts, *count))

	answers := make([][]int32, len(prompts))
	var started time.Time
	for step, tokens := 0, prompts; step < *count; step++ {
		for i, token := range must(b.advance(ctx, tokens)) {
			answers[i], tokens[i] = append(answers[i], token), []int32{token}
		}
		if step == 1 { // by now both kinds of step are compiled
			started = time.Now()
		}
	}
	if *count > 2 && !device.Info().Emulated {
		log.Printf("%.0f tokens/s on %s", float64(len(prompts)*(*count-2))/time.Since(started).Seconds(), device.Info().Model)
	}
	for _, answer := range answers {
		if end := slices.IndexFunc(answer, b.isEnd); end >= 0 {
			answer = answer[:end+1]
		}
		fmt.Println(strings.ReplaceAll(strings.Trim(fmt.Sprint(answer), "[]"), " ", ","))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
