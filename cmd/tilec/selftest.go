package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/internal/child"
)

// selfChecks are arguments of tilec run. Between them they use each kind of instruction, edge and launch.
const selfChecks = `convert --set TX=f32 --set TY=f8 --size N=100003
convert --set TX=i4 --set TY=bf16 --size N=100002
transpose --size N=2,C=35,D=3,H=5,W=67
quantize --size M=70,K=1000
softmax --size M=2,N=50000
cumsum --size M=3,N=20001
gemm --size M=1,N=1,K=1
gemm --size M=16,N=1024,K=2048
gemm --size M=333,N=257,K=131
gemm --size M=520,N=520,K=1168 --set block=m:128,n:256 --set split.k=1
gemm --size M=200,N=264,K=512 --set TA=bf16 --set TB=bf16 --layout a=col --layout b=col
gemm --size M=200,N=264,K=512 --set TA=f32 --set TB=f32 --set TC=f32
gemm --size M=200,N=264,K=512 --set scheduler=interwave
gemm --size M=200,N=264,K=512 --set split.k=4 --set persistent=true
gemm --grouped --size M=3,0,130 --size N=264,K=512
gemm_requant --size M=520,N=528,K=1168 scale=0.01
gemm_requant --size M=200,N=264,K=512 --layout b=packed scale=0.01
gemm_bquant --size M=520,N=520,K=1168 --set block=m:128,n:128 --set split.k=1
gemm_bquant --size M=16,N=1024,K=2048 --set TB=i4
gemm_aquant --size M=200,N=264,K=512 --set TA=bf8
gemm_abquant --size M=200,N=264,K=512 --set GN=128
gemm_abquant --size M=200,N=264,K=512 --set TA=f4e2m1 --set TB=f4e2m1 --set TSA=f8e8m0 --set TSB=f8e8m0 --set GK=32
gemm_rowcol --size M=200,N=264,K=512
gemm_tensor --size M=200,N=264,K=512
gemm_w4 --size M=1,N=1024,K=2048
gemm_w4 --size M=200,N=264,K=512 --set T=bf16
cgemm --size M=200,N=264,K=512
moe_gemm --size R=300,G=5,N=264,K=512`

// selfSuite is a suite for tilec bench, given the name of the device's f8.
const selfSuite = `id,op,a,b,out,layout,groups,shape
f16_4096,gemm,f16,f16,f16,rc,1,4096x4096x4096
bf16_m16,gemm,bf16,bf16,bf16,rc,1,16x8192x8192
requant_4096,requant,i8,i8,i8,rc,1,4096x4096x4096
bquant_4096,scale_b,%[1]s,%[1]s,f16,rc,1,4096x4096x4096
abquant_4096,scale_block,%[1]s,%[1]s,f16,rc,1,4096x4096x4096
abquant_m64,scale_block,%[1]s,%[1]s,f16,rc,1,64x7168x2048
w4_4096,int4,f16,u4,f16,rc,1,4096x4096x4096
w4_m16,int4,f16,u4,f16,rc,1,16x8192x8192
complex_2048,complex,f16,f16,f16,rc,1,2048x2048x2048
grouped,grouped,f16,f16,f16,rc,8,256+256ix2048x2048
transpose,transpose,f16,,f16,,1,8x64x32x64x128
`

// selfTest prints a report on a device. Each part runs in a process of its own, since a
// fault on a GPU can end one.
func selfTest(ctx context.Context, name string, c console) error {
	name = cmp.Or(name, tilec.DefaultDevice())
	device, err := tilec.Open(name)
	if err != nil {
		return err
	}
	info := device.Info()
	if err := device.Close(); err != nil {
		return err
	}
	llvm, _, err := tilec.FindLLVM(ctx, info.Target)
	if err != nil {
		return err
	}
	c.printf("tilec %s on %s/%s, LLVM %d\n%s\n\n", tilec.Version(), runtime.GOOS, runtime.GOARCH, llvm, describeDevice(info))
	c.printf("Results against the interpreter; each line follows \"tilec run --verify\"\n")
	failed := runChecks(ctx, c, []string{"run", "--verify", "--device", name}, strings.Split(selfChecks, "\n"))
	runs := runsOnGPU
	if info.Emulated {
		runs = runsOnEmulator
		c.printf("This is no GPU, so runs are repeated only %d times, at small shapes.\n", runs)
	}
	c.printf("Equal bits in every run; each line follows \"tilec bench --no-time --runs %d\"\n", runs)
	failed += runChecks(ctx, c, []string{"bench", "--no-time", "--runs", strconv.Itoa(runs), "--device", name}, repeats(info.Emulated))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if info.Emulated {
		c.printf("Nothing is timed, since this is no GPU.\n")
	} else {
		err = timeDevice(ctx, c, name, info.F8)
	}
	if failed > 0 {
		return fmt.Errorf("%d checks failed on %s", failed, name)
	}
	return err
}

// runChecks runs a command with each line of arguments, reports in order, and counts the failures.
func runChecks(ctx context.Context, c console, command, checks []string) (failed int) {
	// Most of a check's time is the host's, and each process takes some of the GPU's memory.
	const mostAtOnce = 6
	failures := make([]chan string, len(checks))
	for i := range failures {
		failures[i] = make(chan string, 1)
	}
	go func() {
		var group errgroup.Group
		group.SetLimit(min(mostAtOnce, runtime.NumCPU()))
		for i, check := range checks {
			group.Go(func() error {
				defer close(failures[i])
				output, err := runSelf(ctx, 2*time.Minute, slices.Concat(command, strings.Fields(check))...)
				if err != nil {
					failures[i] <- fmt.Sprintf("%v\n  %s", err, indented(output))
				}
				return nil
			})
		}
	}()
	for i, check := range checks {
		switch failure := <-failures[i]; {
		case ctx.Err() != nil:
		case failure != "":
			failed++
			c.printf("FAILED %s\n  %s\n", check, failure)
		default:
			c.printf("ok     %s\n", check)
		}
	}
	if ctx.Err() == nil {
		c.printf("%d of %d passed\n\n", len(checks)-failed, len(checks))
	}
	return failed
}

func timeDevice(ctx context.Context, c console, name string, f8 tilec.Type) error {
	suite, err := os.CreateTemp("", "tilec-suite-*.csv")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(suite, selfSuite, f8)
	if err = errors.Join(err, suite.Close()); err == nil {
		c.printf("Speed, untuned; the error is against plain Go\n")
		var output string
		output, err = runSelf(ctx, 10*time.Minute, "bench", "--suite", suite.Name(), "--device", name)
		c.printf("%s", output)
	}
	return cmp.Or(err, os.Remove(suite.Name()))
}

func runSelf(ctx context.Context, limit time.Duration, args ...string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not end within %v", limit))
	defer cancel()
	command := exec.CommandContext(ctx, self, args...)
	command.Env, command.WaitDelay = append(os.Environ(), "TILEC_TUNING=off"), time.Second
	untie := child.Tie(command)
	defer untie()
	output, err := command.CombinedOutput()
	return string(output), cmp.Or(context.Cause(ctx), err)
}
